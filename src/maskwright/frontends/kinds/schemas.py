"""The kinds that hold JSON Schemas: a schema alone, a structural tag and a list of tools."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from maskwright.errors import GrammarError, LimitError
from maskwright.frontends import instructions, json_schema
from maskwright.frontends.json_schema import without_annotations
from maskwright.frontends.json_schema.options import SchemaOptions
from maskwright.frontends.json_schema.repairs import repaired
from maskwright.frontends.json_schema.source import load_data
from maskwright.frontends.json_schema.wrappers import unwrapped
from maskwright.frontends.kinds.kind import Given, Kind, Labeller
from maskwright.frontends.observer import Observer, SchemaUse
from maskwright.frontends.options import About
from maskwright.ir.nodes import Node
from maskwright.limits import Limits, Work


class _WithSchemas(Kind):
    def canonical(self, source: Any, given: Given) -> Any:
        # One of the caller's documents could refer to an annotation as if it were a schema.
        return source if "documents" in given else self._bare(source)

    def labels(self, source: Any) -> Iterator[str]:
        pending = [source]
        while pending:
            data = pending.pop()
            if type(data) is dict:
                if type(listed := data.get("enum")) is list:
                    yield from (value for value in listed if type(value) is str)
                elif type(value := data.get("const")) is str:
                    yield value
                data = data.values()
            if not isinstance(data, bool):
                for item in data:
                    if type(item) is dict or type(item) is list:
                        pending.append(item)

    def _bare(self, source: Any) -> Any:
        return without_annotations(source)


class JsonSchema(_WithSchemas):
    name = "json_schema"
    declaration = SchemaOptions

    def read(self, source: Any, limits: Limits) -> Any:
        return json_schema.load(source, limits)

    def build(self, source: Any, given: Given, work: Work, observer: Observer) -> Node:
        schema, pointer = unwrapped(source)
        try:
            compiled = _compile(schema, given, work)
        except GrammarError as error:
            raise _below(pointer, error) from None
        if pointer:
            observer.warnings.append(
                f"this wraps a schema, so what is at #{pointer} is enforced; pass that alone"
            )
        for item in compiled.unenforced:
            observer.unenforced.append(item._replace(pointer=pointer + item.pointer))
        observer.warnings += compiled.warnings
        observer.prelude = compiled.prelude
        return compiled.root

    def instruction(self, source: Any, given: Given, work: Work) -> str:
        return instructions.for_schema(repaired(unwrapped(source)[0])[0], given.get("documents"), work)

    def whole_schema(self, source: Any, given: Given) -> SchemaUse:
        schema, pointer = unwrapped(source)
        return SchemaUse(schema, given, pointer)

    def why_empty(self, source: Any, given: Given, work: Work) -> GrammarError:
        schema, pointer = unwrapped(source)
        return _below(pointer, json_schema.why_empty(schema, work, **given))


def _compile(schema: Any, given: Given, work: Work) -> json_schema.CompiledSchema:
    def parse(data: Any) -> json_schema.CompiledSchema:
        return json_schema.parse_loaded(data, work, **given)

    try:
        return parse(schema)
    except GrammarError as error:
        from maskwright.frontends.tools.plain_schema import without_broken_tools

        if isinstance(error, LimitError) or (compiled := without_broken_tools(schema, parse)) is None:
            raise
        return compiled


def _below(pointer: str, error: GrammarError) -> GrammarError:
    if error.pointer is not None:
        error.pointer = pointer + error.pointer
    return error


class _AroundSchemas(_WithSchemas):
    """Text with JSON, or the like of it, in places."""

    def read(self, source: Any, limits: Limits) -> Any:
        return load_data(source, limits)

    def build_labelled(self, source: Any, given: Given, work: Work, labeller: Labeller) -> Node:
        return self.build(source, given, work, Observer(label=labeller.schema))


class CallOptions(SchemaOptions, total=False):
    property_order: Annotated[  # type: ignore[misc]
        Literal["required", "declared", "any"] | None,
        About(
            None, "which keys keep their order; by default no tool's arguments do", first_default="declared"
        ),
    ]


class StructuralTag(_AroundSchemas):
    name = "structural_tag"
    declaration = CallOptions

    def build(self, source: Any, given: Given, work: Work, observer: Observer) -> Node:
        from maskwright.frontends import structural_tag

        return structural_tag.parse(source, work, observer=observer, **given)

    def _bare(self, source: Any) -> Any:
        if isinstance(source, list):
            return [self._bare(item) for item in source]
        if not isinstance(source, dict):
            return source
        return {
            key: (without_annotations if key in ("json_schema", "schema") else self._bare)(source[key])
            for key in sorted(source)
        }


class ToolOptions(CallOptions, total=False):
    tool_choice: Annotated[str | Mapping[str, Any], About("auto", "auto, required, none, or a tool's name")]
    style: Annotated[str, About("hermes", "how the model writes calls")]
    parallel: Annotated[bool, About(True, "allow several calls in one reply")]
    max_calls: Annotated[int | None, About(None, "the most calls in one reply")]
    not_in_text: Annotated[str | None, About(None, "what the text around calls may not hold")]
    marks_in_strings: Annotated[
        bool, About(False, "let strings in JSON arguments hold the marks of a call", first_default=True)
    ]


class Tools(_AroundSchemas):
    name = "tools"
    declaration = ToolOptions

    def build(self, source: Any, given: Given, work: Work, observer: Observer) -> Node:
        from maskwright.frontends import tools

        return tools.parse(source, work, observer=observer, **self.with_defaults(given))

    def instruction(self, source: Any, given: Given, work: Work) -> str:
        return instructions.for_tools(source, given.get("documents"), work)

    def _bare(self, source: Any) -> Any:
        return [_bare_tool(tool) for tool in source] if isinstance(source, list) else source


def _bare_tool(tool: Any) -> Any:
    if not isinstance(tool, dict):
        return tool
    bare = {key: tool[key] for key in sorted(tool) if key != "description" or isinstance(tool[key], dict)}
    if "function" in bare:
        bare["function"] = _bare_tool(bare["function"])
    if "parameters" in bare:
        bare["parameters"] = without_annotations(bare["parameters"])
    return bare
