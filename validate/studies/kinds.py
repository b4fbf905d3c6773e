"""The kinds of study. Each says how its replicates are had, and what a check may assume about them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from esseen.errors import UsageError
from esseen.studies.parameters import Assembled, Parameters, bound, names_accepted
from esseen.studies.replicates.calls import BatchedCaller, Caller, PlainCaller, Subject, is_kernel
from esseen.studies.replicates.finished import FinishedResults, read_results
from esseen.studies.replicates.sources import Keeper, SubjectSource
from esseen.studies.sample import Size
from esseen.studies.settings import name_of_function
from esseen.studies.source import Setup, Source
from esseen.studies.subjects.chains import Chain
from esseen.studies.subjects.composites import Composite
from esseen.studies.subjects.posteriors import Ranks
from esseen.studies.subjects.shared_data import MethodCaller, MethodCell, Shelf
from esseen.studies.subjects.stored_chains import StoredChains
from esseen.studies.subjects.wrapped import Mapped, Running, Statistic, of_each


@dataclass(frozen=True)
class Kind:
    """What `Study` is built from. Checks read these fields, and never ask for the type of a subject or a source.

    Attributes:
        subject: What is called. Finished results have none.
        name: That of a script's study, unless it is given one.
        open: Gives the source of the replicates, from this kind and the study's settings.
        block: The replicates that one call gives, at all sizes. None if a call gives one replicate at one size.
        has_free_block: The user has stated no block, so a search may choose another.
        is_independent: The rows are known to be independent, so they are not tested for that.
        sizes_are_paired: A row holds one replicate at all sizes. Those of a table do so only on the user's word.
        is_self_compared: The errors are those of a scheme against itself, which say nothing of its limit.
        claims_in_run: Of finished results, the claims of their run, if those are known beforehand.
        culprit: Names the function that broke in the replicate of this number.
        estimand: The one component of a method that its study is about, if it is about one.
        streams: For a statistic, the name that decides the streams of the study that it is taken from.
        results: Finished results, as they were given.
        chains: The stored chains, if the replicates are their batches.
    """

    subject: Subject | None
    name: str
    open: Callable[["Kind", Setup], Source]
    block: int | None = None
    has_free_block: bool = False
    is_independent: bool = False
    sizes_are_paired: bool = True
    is_self_compared: bool = False
    claims_in_run: int = 1
    culprit: Callable[[int], str] = lambda index: "the subject"
    estimand: str = ""
    streams: str = ""
    results: object = None
    chains: StoredChains | None = None

    @property
    def is_finished(self) -> bool:
        """Whether the replicates are finished results, so that no more can be drawn."""
        return self.subject is None

    @property
    def stride(self) -> int:
        """The replicates that come from one random stream."""
        return self.block or 1

    @property
    def chain(self) -> Chain | None:
        """The MCMC kernel and its target, if a replicate is the state of a chain that began at an exact draw."""
        return self.subject if isinstance(self.subject, Chain) else None

    @property
    def posterior(self) -> Ranks | None:
        """The prior and the fit, if a replicate holds the ranks of true values among posterior draws."""
        return self.subject if isinstance(self.subject, Ranks) else None

    @property
    def gives_runs(self) -> bool:
        """Whether a replicate holds many draws that depend on each other: a run, or a batch of stored chains."""
        return isinstance(self.subject, Running) or self.chains is not None

    def counted(self, replicates: int) -> str:
        """So many replicates, in words."""
        if self.chains:
            return self.chains.counted(replicates)
        return f"{replicates:,} {'runs' if self.gives_runs else 'replicates'}"

    def mapped(self, statistic: Statistic, has_sizes: bool) -> "Kind":
        """The kind whose replicates are a statistic of these."""
        if self.is_finished and not self.chains:
            return finished(of_each(statistic, self.results, 1 + has_sizes), self.is_independent)
        if self.open is not _open_calls or isinstance(self.subject, Composite):
            raise UsageError(
                "map is for a study of a function, a program or finished results. Apply the statistic within your own "
                "functions, or to the stored draws."
            )
        assert self.subject is not None
        subject = self.subject.subject if isinstance(self.subject, Running) else self.subject
        mapped = Mapped(subject, statistic, 1 + has_sizes if self.block else 0)
        return replace(self, subject=mapped, is_independent=False, name=f"{self.name}.{name_of_function(statistic)}")

    def stream_size(self, size: Size) -> Size:
        """The size that tells one drawing from another: None where one call serves all sizes."""
        return None if self.block else size

    def takes(self, names: Sequence[str]) -> list[str]:
        """Those of the names of parameters that the subject accepts."""
        if isinstance(self.subject, Assembled):
            return self.subject.takes(names)
        return names_accepted(self.subject, names)

    def at(self, parameters: Parameters) -> "Kind":
        """The kind with these parameters given to its subject. One that esseen has assembled is then a fresh copy."""
        if isinstance(self.subject, Assembled):
            return replace(self, subject=self.subject.at(parameters))
        return replace(self, subject=bound(self.subject, parameters)) if parameters else self


def called(subject: Subject, block: int | None = None, name: str | None = None) -> Kind:
    """The kind whose subject is called for one replicate at a time, or for a `block` of them."""
    return Kind(subject, name or name_of_function(subject), _open_calls, block, is_independent=is_kernel(subject))


def _open_calls(kind: Kind, setup: Setup) -> Source:
    subject = kind.subject
    assert subject is not None
    if isinstance(subject, Composite):
        subject.require_signatures()
        subject.prepare(setup.seed, setup.name, setup.precision)
    streams = setup.streams or setup.name
    if kind.block is None:
        return SubjectSource(PlainCaller(subject, setup.sizes, setup.seed, streams, setup.run), setup)
    return SubjectSource(BatchedCaller(subject, setup.sizes, setup.seed, streams, setup.run, kind.block), setup)


def of_runs(subject: Subject) -> Kind:
    """The kind whose subject gives a whole run a call."""
    if not callable(subject):
        raise UsageError("Study.runs takes a function, called as subject(rng). Stored draws are for Study.from_chains.")
    return called(Running(subject), name=name_of_function(subject))


def finished(results: object, is_independent: bool) -> Kind:
    """The kind that holds finished results."""

    def open_results(_: Kind, setup: Setup) -> Source:
        return FinishedResults(read_results(results, setup.sizes))

    return Kind(None, "results", open_results, is_independent=is_independent, results=results)


def of_chains(chains: StoredChains) -> Kind:
    """The kind that holds the batches of stored chains. Their own rule says whether those count as independent."""
    return Kind(None, "chains", lambda *_: FinishedResults({None: chains.batches}), is_independent=True, chains=chains)


def of_cells(
    cells: Mapping[Size, MethodCell], own: Setup, shelf: Shelf, keeper_of: Callable[[Caller], Keeper] | None
) -> Kind:
    """The kind of a method in an experiment. All its studies with the name and seed of `own` share one source."""
    caller = MethodCaller(cells, own.seed, own.name, own.run, shelf)
    shared = SubjectSource(caller, own, keeper_of(caller) if keeper_of else None)

    def open_cells(kind: Kind, setup: Setup) -> Source:
        name = setup.name.removesuffix(f" ({kind.estimand})") if kind.estimand else setup.name
        if (name, setup.seed) == (own.name, own.seed):
            return shared
        suffix = "" if name == own.name else f" as {setup.name}"
        renamed = {
            size: replace(cell, name=cell.name + suffix, condition=cell.condition + suffix)
            for size, cell in cells.items()
        }
        return SubjectSource(MethodCaller(renamed, setup.seed, setup.name, setup.run, Shelf(setup.reuse)), setup)

    def culprit(index: int) -> str:
        return "generate" if caller.has_no_data_set(index) else "the method"

    return Kind(caller.subject, own.name, open_cells, culprit=culprit)
