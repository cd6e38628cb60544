"""Makes the scheduler's variables for an array describe the job's group, not the batch that carries it."""

from dataclasses import dataclass, field

from anybatch._model.values import Capabilities
from anybatch._spool.inherited.steps import ElementId
from anybatch._spool.protocol import BatchContents


@dataclass
class ArrayVariables:
    """What becomes of those variables.

    Attributes:
        index_name: The one that is to hold each job's index.
        values: Those that are the same for all jobs.
        unset_names: Those whose value from the scheduler would mislead.
    """

    index_name: str | None = None
    values: dict[str, str] = field(default_factory=dict)
    unset_names: list[str] = field(default_factory=list)
    step: ElementId | None = None


def index_variable(capabilities: Capabilities) -> str | None:
    """The scheduler's variable that is to hold each job's index."""
    meanings = capabilities.inheritance.array_variables or {}
    return next((name for name, meaning in meanings.items() if meaning == "index"), None)


def for_batch(contents: BatchContents) -> ArrayVariables:
    """A lone job gets none of them. Nor does any job get a value that is not known."""
    inheritance, indices = contents.capabilities.inheritance, contents.variables.indices
    meanings = inheritance.array_variables or {}
    if inheritance.elements_share_id and contents.resources.may_span_nodes:
        return ArrayVariables()

    array = ArrayVariables(unset_names=list(meanings))
    group, is_numbered, _ = contents.jobs[0].id.partition(".")
    if not is_numbered:
        return array
    array.index_name = index_variable(contents.capabilities)
    for name, meaning in meanings.items():
        if meaning == "id":  # never empty, since scripts remove folders that are named after it
            array.values[name] = group
        elif meaning and meaning != "index" and indices and (value := getattr(indices, meaning)) is not None:
            array.values[name] = str(value)
    has_siblings = inheritance.elements_share_id and contents.batch.size > 1
    if has_siblings and array.index_name and inheritance.id_variable:
        array.step = ElementId(id_name=inheritance.id_variable)
    return array
