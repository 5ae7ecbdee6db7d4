"""Deciding whether a part is present at a place, and which part wins a place.

Two things are asked. The likelihood of the observed pixels says whether something like the part stands out from
clutter. The resemblance to the nearest example says whether it is this part, and not another thing of that kind.
"""

from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Box, Shape
from recon.model.measurement import Measurement
from recon.pose.pose import Pose, PosePrior
from recon.priors.parts.find.fit import Fit, refine, under
from recon.priors.parts.find.instance import FEW_POINTS, MANY_POINTS, Instance, net_evidence
from recon.priors.parts.find.resemblance import USUAL_DEVIATION, USUAL_SCORE, Resemblance, resemblance
from recon.priors.parts.find.scan import UPRIGHT
from recon.priors.parts.model import PartModel
from recon.priors.parts.query import Query

# These constants are empirical. They were chosen on faces, digits, cells, vehicles and coins, and on pictures of none.
TILT_SPREAD = 0.12  # The standard deviation of a part's tilt about its first guess, in radians.
SKEW_SPREAD = 0.04  # The standard deviation of its stretch and shear.
MIN_VISIBLE = 0.55  # This share of a part's box must lie in the image.
# The likelihood takes hundreds of pixels as independent, so its nats are divided by this to give honest log odds.
OVERCONFIDENCE = 5.0
# A part of the examples' size and angle must beat clutter by this many nats, for the choice of its place.
PLACE_COST = 17.0
SIZE_COST = 18.0  # It needs this many more for each unit of its log size beyond theirs,
TURN_COST = 6.0  # and this many more if it is fully turned,
FULLY_TURNED = 0.9  # which it is from this many radians on.
MAX_MISSIZE = 0.7  # A log size that is further off than this costs no more.
FELLOW_NATS = 9.0  # Things come in groups: with n found, the next needs this many nats times ln(1 + n) fewer.
FELLOW_SIZE = 0.25  # Only those count whose log width is this near.
FELLOW_CONTRAST = 0.6  # Parts of one picture also have about the same log contrast, to within this.
ODD_ONE = 4.5  # A part that differs more from the surest ones, in either, loses this many nats of log odds.
UNDECIDED = 20.0  # If the evidence lies within this many nats of those costs, the part is fitted to more points.
# The log odds by resemblance are this at the examples' usual score, and change by this for each of their deviations.
USUAL_ODDS = 4.0
ODDS_PER_DEVIATION = 2.0
RESEMBLANCE_SHARE = 0.7  # A close resemblance makes up for a weak likelihood, by this share of its log odds.
MOST_USUAL = 1.3  # Of what many examples score above this, only half is asked of a picture.
CUT_OFF_ODDS = 8.0  # A fragment matches more easily, so it loses this many nats times the share outside the image.
OTHER_COLOURS = 2.5  # A place that resembles the examples only in grey loses so many nats.
# The merit of a reading is its score of resemblance, less this share of the examples' usual score,
USUAL_SHARE = 0.4
SIZE_PENALTY = 0.8  # less this for each unit of its log size beyond theirs,
TURN_PENALTY = 1.0  # and less this if it is fully turned, so that a 6 is no 9.
MERIT_PER_NAT = 1 / 150  # Its rank adds this for each nat of net evidence,
MAX_NATS = 120.0  # up to so many.
ODDS_PER_SCORE = 7.0  # A lead in rank over a rival gives this many nats for each unit.
SURE = 3.0  # An instance with these log odds counts as sure.
SAME_PLACE = 0.45  # Two parts compete if their centres lie within this share of the larger one's size,
ENGULFED = 0.7  # or if this share of one's box lies in the other's. So things may overlap, and parents half as far.
FAINTEST = 0.15  # An instance needs this share of the strongest one's contrast.


def is_upright(pose: Pose) -> bool:
    return bool(abs(np.angle(np.exp(1j * pose.tilt))) < UPRIGHT + TILT_SPREAD)


def _visible_share(pose: Pose, model: PartModel, shape: Shape) -> float:
    box = pose.bounds(model.aspect)
    return box.overlap(Box(0, 0, shape[1], shape[0])) / box.area


def is_visible(pose: Pose, model: PartModel, shape: Shape) -> bool:
    return _visible_share(pose, model, shape) >= MIN_VISIBLE


def _pose_prior(query: Query, model: PartModel, pose: Pose, shape: Shape) -> PosePrior:
    low, high = np.log(query.width_range(model, shape))
    free, width = query.adapt == "scale", float(np.exp(np.clip(pose.log_width, low, high)))
    spread = Pose(
        width / 4, width / 4, 0.25 * (high > low), *np.multiply(free, (TILT_SPREAD, SKEW_SPREAD, SKEW_SPREAD))
    )
    usual_tilt = 0.0 if abs(pose.tilt) < 2 * TILT_SPREAD else pose.tilt  # Most things stand upright.
    return PosePrior(Pose(pose.x, pose.y, np.log(width), usual_tilt), spread, (low, high))


@dataclass(frozen=True)
class Reading:
    """A place, read as the part `name`."""

    name: str
    pose: Pose
    log_odds: float  # By resemblance alone.
    merit: float  # Rival readings of one place are compared by this.
    score: float  # Its score of resemblance, less the cost of its pose.


def _missize(query: Query, model: PartModel, pose: Pose) -> float:
    """Return the logarithm of the factor by which a part's size differs from the expected one."""
    usual = np.clip(pose.width, *np.multiply(query.scale_range or (1, 1), model.width))
    return min(float(abs(np.log(pose.width / usual))), MAX_MISSIZE)


def _turning(pose: Pose) -> float:
    """Return how far a part is turned, from 0 for upright to 1."""
    return float(min(abs(np.angle(np.exp(1j * pose.tilt))) / FULLY_TURNED, 1) ** 1.5)


def _odds(found: Resemblance, model: PartModel) -> float:
    """Examples from one source are more alike than a picture from another can be, so their standard is capped."""
    usual, deviation = (
        min(found.usual, USUAL_SCORE if model.few else (found.usual + MOST_USUAL) / 2),
        max(found.deviation, USUAL_DEVIATION),
    )
    return USUAL_ODDS + ODDS_PER_DEVIATION * (found.score - usual) / deviation


def compared(measurement: Measurement, query: Query, name: str, start: Pose, hopeless: float) -> Reading:
    """Compare a place with a part's examples, at the best pose near `start`. See `resemblance` for `hopeless`."""
    model = query.models[name]
    prior = _pose_prior(query, model, start, measurement.shape)
    start = start._replace(log_width=prior.centre.log_width)

    def penalty(pose: Pose) -> float:
        return SIZE_PENALTY * _missize(query, model, pose) + TURN_PENALTY * _turning(pose)

    found = resemblance(measurement, model, start, prior, penalty, hopeless)
    log_odds = _odds(found, model)
    # A thing in other colours is still that part, unless a rival has its colours too. So only the merit needs them.
    if log_odds < USUAL_ODDS and min(len(measurement.values), model.looks.shape[2]) > 1:
        grey = resemblance(measurement, model, start, prior, penalty, hopeless, in_colour=False)
        if _odds(grey, model) - OTHER_COLOURS > log_odds:
            found, log_odds = replace(found, pose=grey.pose), _odds(grey, model) - OTHER_COLOURS
    return Reading(
        name,
        found.pose,
        log_odds,
        found.score - USUAL_SHARE * found.usual - penalty(found.pose),
        found.score - penalty(found.pose),
    )


def judged(measurement: Measurement, query: Query, reading: Reading, fellows: list[float]) -> Instance:
    """Fit a part by its likelihood, unless its resemblance rules it out already, and give it its log odds.

    `fellows` are the log widths of the sure instances of this part. One more of their size is likelier.
    """
    model, pose = query.models[reading.name], reading.pose
    if reading.log_odds <= 0:
        prior = _pose_prior(query, model, pose, measurement.shape)
        return Instance(reading.name, model, prior, Fit.blind(model, prior), reading.log_odds, reading.merit).at(pose)
    for points, relaxation in ((FEW_POINTS, 1.0), (MANY_POINTS, 1.0), (MANY_POINTS, 0.5)):
        prior = _pose_prior(query, model, pose, measurement.shape)
        fit = refine(under(measurement, model, pose, points), model, pose, prior, judge=True).relaxed(pose, relaxation)
        pose = fit.pose
        cost = PLACE_COST + SIZE_COST * _missize(query, model, pose) + TURN_COST * _turning(pose)
        cost -= FELLOW_NATS * np.log1p(sum(abs(each - pose.log_width) < FELLOW_SIZE for each in fellows))
        nats = net_evidence(fit) - cost
        if abs(nats) > UNDECIDED or fit.points < FEW_POINTS:
            break
    cut_off = CUT_OFF_ODDS * (1 - _visible_share(pose, model, measurement.shape))
    by_likelihood = nats / OVERCONFIDENCE + RESEMBLANCE_SHARE * max(reading.log_odds - USUAL_ODDS / 2, 0)
    log_odds = min(by_likelihood, reading.log_odds - cut_off) if is_visible(pose, model, measurement.shape) else -np.inf
    return Instance(
        reading.name, model, prior, fit, float(log_odds), reading.merit + MERIT_PER_NAT * min(nats, MAX_NATS)
    )


def share_a_place(a: Instance, b: Instance) -> bool:
    if abs(a.pose.centre - b.pose.centre) > max(each.pose.width * (1 + each.model.aspect) for each in (a, b)) / 2:
        return False
    larger, smaller = sorted((a, b), key=lambda each: -each.box.area)
    offset = complex(larger.pose.to_own(np.array(smaller.pose.centre)))
    is_central = np.hypot(offset.real, offset.imag / larger.model.aspect) < SAME_PLACE
    return bool(is_central or smaller.inside(larger) > (ENGULFED / 2 if a.model.nested or b.model.nested else ENGULFED))


def among_fellows(instances: list[Instance]) -> list[Instance]:
    """Doubt the instances that are unlike the surest ones in scale or contrast, such as a nose read as a mouth."""
    searched = [each for each in compete(instances, np.inf) if each.log_odds > SURE and not each.is_anchored]
    if not searched:
        return instances
    surest = sorted(searched, key=lambda each: -each.log_odds)[: (len(searched) + 1) // 2]

    def traits(each: Instance) -> Array:
        ratios = (each.pose.width / each.model.width, max(each.fit.gain, 1e-12) / each.model.contrast)
        return np.asarray(np.log(ratios) / (FELLOW_SIZE, FELLOW_CONTRAST))

    usual = np.array([traits(each) for each in surest])

    def doubted(each: Instance) -> Instance:
        is_odd = not each.is_anchored and each.log_odds > 0 and abs(usual - traits(each)).max(1).min() > 1
        return replace(each, log_odds=each.log_odds - ODD_ONE) if is_odd else each

    return [doubted(each) for each in instances]


def compete(instances: list[Instance], count: float) -> list[Instance]:
    """Keep the best at each place, and at most `count` of a name. Each notes the odds of its rivals of other names."""
    winners, rivals = list[Instance](), list[dict[str, float]]()
    for each in sorted((each for each in instances if each.log_odds > 0), key=lambda each: -(each.rank or 0)):
        beaten_by = [index for index, winner in enumerate(winners) if share_a_place(each, winner)]
        for index in beaten_by:
            if winners[index].name != each.name:
                lead = ODDS_PER_SCORE * ((winners[index].rank or 0) - (each.rank or 0))
                rivals[index].setdefault(each.name, float(np.exp(-lead)))
        strongest = winners[0].fit.gain / winners[0].model.contrast if winners else 0.0
        is_bold = each.is_anchored or each.fit.gain / each.model.contrast >= FAINTEST * strongest
        if is_bold and not beaten_by and sum(winner.name == each.name for winner in winners) < count:
            winners.append(each)
            rivals.append({})
    return [replace(each, rival_odds=max(each.rival_odds, sum(odds.values()))) for each, odds in zip(winners, rivals)]
