"""What a step with drafts needs of SGLang's compiled kernels, in plain torch.

Ours needs the first two, and SGLang's own `NGRAM`, which `benchmarks.live_drafts` runs, also the next four.
"""

import ctypes

import torch


def _spans(rows, starts, ends):
    """Each request's span in the table of the KV cache's places, and in the flat list of one step's."""
    at = 0
    for row, start, end in zip(rows.tolist(), starts.tolist(), ends.tolist(), strict=True):
        yield (row, slice(start, end)), slice(at, at + end - start)
        at += end - start


def assign_extend_cache_locs_cpu(rows, table, starts, ends, places, row_width):
    for in_table, in_step in _spans(rows, starts, ends):
        places[in_step] = table[in_table]


def assign_req_to_token_pool_cpu(rows, table, starts, ends, places, row_width):
    for in_table, in_step in _spans(rows, starts, ends):
        table[in_table] = places[in_step]


def reconstruct_indices_from_tree_mask(mask, lengths, positions, index, children, siblings, batch, width):
    from sglang.srt.speculative.ngram_worker import _derive_tree_links

    children[:], siblings[:] = _derive_tree_links(mask.numpy(), batch, width)
    index[:] = torch.arange(batch * width).view(batch, width)
    depths = mask.view(batch, width, width).sum(2) - 1
    positions[:] = (lengths[:, None] + depths).flatten()


def verify_tree_greedy_cpu(predicts, accept_index, accept_token_num, candidates, target_predict, **links):
    predicts[:] = target_predict.flatten()
    for request, (drafts, wanted) in enumerate(zip(candidates, target_predict, strict=True)):
        children, siblings = links["retrive_next_token"][request], links["retrive_next_sibling"][request]
        path, node = [0], int(children[0])
        while node >= 0:
            if drafts[node] == wanted[path[-1]]:
                path.append(node)
            node = int(children[node] if node == path[-1] else siblings[node])
        accept_index[request, : len(path)] = links["retrive_index"][request, path]
        accept_token_num[request] = len(path) - 1


def fill_accept_out_cache_loc_cpu(accept_index, places, accepted_places):
    accepted = places[accept_index[accept_index >= 0].long()]
    accepted_places[: len(accepted)] = accepted


def copy_all_layer_kv_cache_cpu(addresses, strides, targets, sources):
    moves = [move for move in zip(targets.tolist(), sources.tolist(), strict=True) if move[0] != move[1]]
    for address, stride in zip(addresses.tolist(), strides.tolist(), strict=True):
        for target, source in moves:
            ctypes.memmove(address + target * stride, address + source * stride, stride)


def add_seeded_noise():
    """The sampler wants 32 random bits for each token, which depend only on the seed and the position."""
    from sglang.srt.layers import sampler

    def noise(seeds, positions, tokens):
        keys = map(hash, zip(seeds.tolist(), positions.tolist(), strict=True))
        generators = (torch.Generator().manual_seed(key) for key in keys)
        return torch.stack([torch.randint(2**32, tokens.shape, generator=each) for each in generators])

    sampler.murmur_hash32 = noise


def add_verify_step():
    """The only attention backend that needs no kernel has no step that verifies drafts."""
    from sglang.srt.layers.attention.torch_native_backend import TorchNativeAttnBackend as Backend

    start, extend = Backend.init_forward_metadata, Backend._run_sdpa_forward_extend

    def start_step(self, batch):
        start(self, batch)
        self.verified = []
        if batch.forward_mode.is_target_verify():
            width, table = batch.spec_info.draft_token_num, self.req_to_token_pool.req_to_token
            trees = batch.spec_info.custom_mask.view(-1, width, width)
            for row, length, tree in zip(batch.req_pool_indices, batch.seq_lens.tolist(), trees, strict=True):
                mask = torch.nn.functional.pad(tree, (length, 0), value=True)
                self.verified.append((table[row, : length + width], mask))

    def attend(self, queries, output, keys, values, *args, **options):
        if not (count := len(self.verified)):
            return extend(self, queries, output, keys, values, *args, **options)
        requests = zip(self.verified, queries.chunk(count), output.chunk(count), strict=True)
        for (places, mask), query, rows in requests:
            by_head = (each.transpose(0, 1)[None] for each in (query, keys[places], values[places]))
            rows[:] = torch.nn.functional.scaled_dot_product_attention(
                *by_head, attn_mask=mask, enable_gqa=options["enable_gqa"], scale=options["scaling"]
            )[0].transpose(0, 1)
        return output

    Backend.init_forward_metadata, Backend._run_sdpa_forward_extend = start_step, attend
