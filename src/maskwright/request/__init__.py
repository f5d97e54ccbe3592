"""The path of one request, shared by every host. It knows the hosts' wire formats, but imports no host.

1. `fields` reads a wire format into a `Request`, which holds a `Constraint` that is not yet compiled.
2. `policy` combines that with the server's `settings` into a `Decision`. Every rule for requests is there.
3. `admission` checks that the request's sampling parameters leave the constraint a valid output.
4. `progress` follows the output in a host that samples by itself: it fills masks and judges each token.

Our own decoder sees the logits, so it searches where `progress` can only judge. Both use the same parts:
`recovery` for tokens that do not fit, `stops` for stop strings, `thinking` to end a thought in time, and
`marks` to say that an output was shortened. `compiles` lets the guard count what a host is about to compile.

A server runs steps 2 and 3 through `compile_queue`, which sends large compiles to other processes, where
clients take `turns`.
"""
