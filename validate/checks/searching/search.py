"""The search: probe many points, narrow them down to the most suspect, and judge those with the ordinary check."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from esseen.checks.judging.claim import Claim
from esseen.checks.judging.finding import Finding
from esseen.checks.judging.judge import decided
from esseen.checks.judging.options import Heading, Options, describe, follows_the_run, time_limit_of
from esseen.checks.judging.timing import planned
from esseen.checks.judging.wording import stand_in
from esseen.checks.searching import effort as efforts
from esseen.checks.searching.effort import MOST_JUDGED, NARROWING, SUSPECTS, Effort
from esseen.checks.searching.guide import Guide
from esseen.checks.searching.probing import Probe, Task, admitting_constants, on_probe_streams
from esseen.checks.searching.record import Judged, Record
from esseen.checks.searching.request import Request
from esseen.checks.searching.rounds import Prober
from esseen.checks.searching.wording import finding_of
from esseen.errors import UsageError, is_bad_input
from esseen.stats.budget import PlannedClaim
from esseen.studies.ranges import Point

# No probe of a right subject scores this, so the point is judged at once.
_BEYOND_DOUBT = 6.0
_A_LEAD = 3.0
_EARLY_POINTS = 96
_TRIED_FOR_A_CLAIM = 8
# Of the independent points, for each time that an end or a branch point is probed.
_POINTS_FOR_A_REPEAT = 64
_MOST_REPEATS = 4


def search(request: Request) -> Finding:
    """Search the parameters of a study for a point at which the claim fails, and record one finding."""
    study = request.study
    recorder = study.run.recorder
    model = _claim_at_some_point(request)
    heading = describe(model.check, study.identity, recorder, model.options, Options)
    # The schedule refuses bad options now, which at a point would read as a fault of that point.
    alpha = replace(model, options={**model.options, "replicates": None}).schedule.alpha
    effort = efforts.effort_for(model, alpha)
    if study.run.plan:
        recorder.on_plan(*_planned(model, effort, alpha, f"{study.name}/{model.check}/{heading['label']}"))
        return stand_in(model, heading)
    record = _Search(request, model, heading, alpha, effort).run()
    finding = finding_of(record, study, model, heading)
    recorder.on_finding(finding, study.identity)
    return finding


def _claim_at_some_point(request: Request) -> Claim:
    """A claim that shows the options and the cost. An error at every point tried is one in the call itself."""
    errors = []
    for point in request.study.space.spread(_TRIED_FOR_A_CLAIM):
        try:
            return request.at(point.values).claim()
        except UsageError as error:
            errors.append(error)
    raise errors[0]


def _planned(model: Claim, effort: Effort, alpha: float, name: str) -> tuple[PlannedClaim, float]:
    """The cost of a search, at the pace of one point."""
    one_point = replace(model, options=Options(alpha=alpha))
    with one_point.in_use():
        plan, spent = planned(one_point, name)
    least = efforts.least_budget(model, alpha) if follows_the_run(model.options) else None
    return {**plan, "usual": effort.total, "most": effort.total, "least": least}, spent


class _Search:
    """One search, which fills in its record as it goes."""

    def __init__(self, request: Request, model: Claim, heading: Heading, alpha: float, effort: Effort) -> None:
        time_limit = time_limit_of(model.options, request.study.run) or math.inf
        self._request = request
        self._space = request.study.space
        self._heading = heading
        self._effort = effort
        self._has_glance = model.glance is not None
        self._prober = Prober(request, f"{request.study.name}/{model.check}", effort.total, time_limit)
        # The judging needs the other half.
        self._last_probe = time.monotonic() + time_limit / 2
        self._record = Record(alpha, effort, time_limit)

    def run(self) -> Record:
        record = self._record
        suspects = self._first_round()
        replicates = self._effort.first
        while True:
            suspects = self._without_the_obvious(suspects)
            if record.refuted or record.is_cut_short or len(suspects) <= self._wanted * NARROWING // 2:
                break
            replicates *= NARROWING
            affordable = (self._effort.for_rounds - self._prober.spent) / replicates
            if affordable < self._wanted:
                break
            kept = suspects[: int(min(max(math.ceil(len(suspects) / NARROWING), self._wanted), affordable))]
            probes = self._round([each.task.point for each in kept], replicates)
            suspects = self._ranked([*probes, *kept[len(probes) :]])
        for suspect in suspects:
            if record.refuted or len(record.about_the_subject) >= self._wanted or not self._may_judge:
                break
            self._judge_suspect(suspect)
        if record.refuted:
            self._explain(record.refuted)
        record.replicates = self._prober.spent
        return record

    @property
    def _wanted(self) -> int:
        """How many points a pass needs. All of a short list are judged."""
        return int(self._space.count) if self._space.count < MOST_JUDGED else SUSPECTS

    @property
    def _may_judge(self) -> bool:
        """The last share of alpha is kept for the simplest failing point."""
        return len(self._record.judged) < MOST_JUDGED - 1

    def _first_round(self) -> list[Probe]:
        space = self._space
        count = self._effort.points
        if space.count <= count:
            sampled: list[Point] = []
            points = space.every_point()
        else:
            sampled = space.spread(count)
            repeats = min(math.ceil(count / _POINTS_FOR_A_REPEAT), _MOST_REPEATS)
            points = [*space.landmarks(count, repeats, most_crossed=count // 3), *sampled]
        # Most faults show in the first few points, and the rest are then not needed.
        early = len(points) if self._effort.budget else len(points) - len(sampled) + _EARLY_POINTS
        probes = self._round(points[:early], self._effort.first)
        if early < len(points):
            self._follow_leads(self._ranked(probes))
            if self._record.refuted:
                return []
            probes += self._round(points[early:], self._effort.first)
        if probes and all(each.trouble for each in probes):
            raise UsageError(f"No point can be judged. At the first, {probes[0].trouble}")
        # A round that the time limit has cut short is no fair sample.
        if sampled and len(probes) == len(points) and space.is_sampled_fairly:
            self._record.fair_sample = probes[-len(sampled) :]
        return self._ranked(list(self._record.probes.values()))

    def _follow_leads(self, ranked: Sequence[Probe]) -> None:
        """Judge what is beyond doubt already, or becomes so if the few worst points skip a round."""
        leads = [each.task.point for each in self._without_the_obvious(ranked)[:SUSPECTS] if each.score > _A_LEAD]
        if not self._record.refuted:
            self._without_the_obvious(self._ranked(self._round(leads, self._effort.first * NARROWING**2)))

    def _round(self, points: Sequence[Point], replicates: int) -> list[Probe]:
        tasks = [Task(point, replicates, f"probe {point.number} of {replicates}") for point in points]
        probes = self._prober.all(tasks, self._last_probe)
        self._record.is_cut_short |= len(probes) < len(tasks)
        self._record.note(probes)
        return probes

    def _without_the_obvious(self, ranked: Sequence[Probe]) -> list[Probe]:
        """Judge the points that are beyond doubt, the worst first, until one is refuted. The others are given back."""
        others = []
        for found in ranked:
            if self._record.refuted:
                break
            # Some shares of alpha are kept for the suspects that remain.
            may_judge = len(self._record.judged) < MOST_JUDGED - SUSPECTS
            closer = self._closer(found) if found.score > _BEYOND_DOUBT else found
            if closer.score > _BEYOND_DOUBT and may_judge:
                self._judge_suspect(closer)
            else:
                others.append(closer)
        return self._ranked(others)

    def _closer(self, found: Probe) -> Probe:
        """The same replicates under the check's own look, which tells a fault of the law and knows of rounding."""
        if found.task.is_close or not self._has_glance:
            return found
        closer = self._prober.one(found.task._replace(is_close=True)) or found
        self._record.note([closer])
        return closer

    def _judge_suspect(self, suspect: Probe) -> None:
        point = suspect.task.point
        self._judge(point, self._request.at(point.values))
        # A replicate that broke, or that no right subject gives, is proof by itself. Fresh ones may have none such.
        if suspect.score == math.inf and not self._record.refuted:
            again = on_probe_streams(self._request, suspect.task).with_options({"first_look": suspect.task.replicates})
            self._judge(point, again, is_fresh=False)

    def _judge(self, point: Point, request: Request, is_fresh: bool = True) -> None:
        """Judge one point with the ordinary check."""
        options: Options = {"alpha": efforts.alpha_a_point(self._record.alpha)}
        if self._effort.judging:
            least = 0 if is_fresh else request.named["first_look"]
            options |= {"replicates": max(self._effort.judging, least), "max_replicates": None}
        if self._prober.deadline < math.inf:
            options["time_limit"] = max(self._prober.deadline - time.monotonic(), 1e-3)
        try:
            claim = request.with_options(options).claim()
            finding = decided(admitting_constants(claim) if self._record.varies else claim, self._heading)
        except Exception as error:
            if not is_bad_input(error):
                raise
            # A simpler point has the number of the refuted one, whose probe must stay.
            if not self._record.refuted:
                self._record.note([Probe(Task(point, 0, ""), trouble=str(error))])
            return
        self._prober.spent += finding.replicates
        if is_fresh or finding.verdict == "fail":
            self._record.judged.append(Judged(point, finding, is_fresh))

    def _explain(self, refuted: Judged) -> None:
        """Judge the simplest point that seems to fail too, and find the stretch of each range around it."""
        seen_in = self._record.probes[refuted.point.number].task.replicates
        guide = Guide(self._space, self._prober, refuted, seen_in, self._effort.budget)
        simplest = guide.simplest()
        if simplest is not refuted.point:
            self._judge(simplest, self._request.at(simplest.values))
        assert self._record.refuted is not None
        self._record.stretches = guide.stretches(self._record.refuted.point)

    def _ranked(self, probes: Sequence[Probe]) -> list[Probe]:
        """The probes of the points to go on with, the most suspect first.

        More replicates would show nothing where the subject is constant and within the claim, unless it always is.
        """
        judged = {each.point.number for each in self._record.judged}
        kept = [each for each in probes if not each.trouble and each.task.point.number not in judged]
        if self._record.varies:
            kept = [each for each in kept if each.score > 0 or not each.is_constant]
        return sorted(kept, key=lambda each: -each.score)
