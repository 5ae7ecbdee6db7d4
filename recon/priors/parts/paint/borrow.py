"""The detail that a hidden part borrows: its visible twin's if it has one, and else that of the example that fits."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array
from recon.grids.morphology import dilate
from recon.model.detail import Detail, grafted
from recon.model.filters import blur
from recon.pose.align import Picture
from recon.pose.pose import Pose, centres, lattice
from recon.pose.sampling import linear, resized
from recon.priors.parts.find.instance import SUITED, Instance, Twin, suiting
from recon.priors.parts.find.twins import AROUND, SETTLED_SPREAD, SPREAD, Scene, near
from recon.priors.parts.library import Example
from recon.priors.parts.model import FEW
from recon.priors.parts.paint import grain
from recon.priors.parts.paint.face import lent_to_face
from recon.priors.parts.paint.painting import shading

# These constants are empirical, unless their comment gives a source.
TWIN_BEYOND = 0.25  # A twin lends up to this many part widths past what the examples show.
EXAMPLE_BEYOND = 0.1  # An example lends up to this many.
OVAL = (0.45, 0.65)  # On a face, an example fades out between these radii, in its widths and heights.
FEATHER = 0.06  # Borrowed detail fades out over this many widths.
# At these similarities of the boundaries, a twin keeps its own shading up to these scales, in part widths. Coarser
# shading comes from the posterior mean.
TWIN_REACH = ((0.3, 0.8), (0.3, 2.0))
EXAMPLE_REACH = 0.045  # An example keeps its own shading up to this size, in widths.
FEW_REACH = 0.3  # It keeps more if there are few examples, since their mean knows no better.
MIN_HIDDEN = 0.03  # A part borrows from a twin if this fraction of it is hidden.
MIN_HIDDEN_FOR_EXAMPLE = 0.45  # It borrows from an example only if this fraction is hidden.
MIN_HIDDEN_IN_FACE = 0.33  # Less will do in a face, where the mesh has placed it and most of its box is skin.
TWIN_WEIGHT = 0.6  # Without texture, a twin is blended with the posterior mean at this weight.
TWIN_BLUR = 0.02  # It is first blurred by this many part widths.
OUTLIER_CONTRAST = 1.0  # A boundary pixel is an outlier if it differs by over this many times the twin's contrast.
OUTLIER_REACH = 0.09  # Outliers on the boundary suppress the twin this many part widths into the hole.
CONTRAST_BOOST = 1.15  # An example gets this many times the posterior mean's contrast, since averaging lowers that.
MAX_ENLARGING = 2.0  # An example that would be enlarged more than this gives way to larger ones.
MIN_LIGHT_GAIN = 0.5  # A twin is dimmed to no less than this fraction of its light.
MAX_GAMMA = 1.5  # A picture's tone curve is taken to be at most this many times as steep as the examples'.
THUMBNAIL = 24  # Examples are compared at this many cells across.


@dataclass(frozen=True, eq=False)
class _Chosen:
    """The example that an instance borrows from, and where it fits."""

    instance: Instance
    picture: Picture
    pose: Pose
    file: str
    reach: float  # The example keeps its own shading up to this size, in widths of the part.


def borrowed(
    scene: Scene, colours: Array, black: Array, sharp: bool, origin: tuple[int, int]
) -> tuple[list[Detail], dict[tuple[int, str], str]]:
    """Return the details, and their sources by each part's group and name. Unless it is `sharp`, only twins lend.

    The scene's picture holds the posterior mean, and lies at `origin` in the image. `colours` is (the image's own
    channels, its decorrelated ones). The small and well hidden parts claim their pixels first.
    """
    details, left, chosen = list[Detail](), scene.hidden.astype("f4"), list[_Chosen]()
    sources = defaultdict[tuple[int, str], list[str]](list)
    for parent in (each for each in scene.instances if each.face and not each.model.part.relation):
        members = [each for each in scene.instances if each.group == parent.group]
        details += _for_face(scene, members, colours, black, sharp, origin, sources)
    for instance in sorted(scene.instances, key=lambda each: (bool(each.children), -scene.hidden_share(each, left))):
        window, least = scene.window(instance), MIN_HIDDEN / (1 + 10 * bool(instance.children))
        if instance.face or scene.hidden_share(instance, left) < least:
            continue
        if twin := instance.twin or scene.lending_twin(
            instance, left, SPREAD if instance.is_anchored else SETTLED_SPREAD
        ):
            details.append(_from_twin(scene, instance, twin, black, sharp))
            sources[instance.group, instance.name].append(_named(twin.name, twin.frame, instance, origin))
            left[window] *= 1 - details[-1].share
        if sharp and not instance.children and scene.hidden_share(instance, left) >= MIN_HIDDEN_FOR_EXAMPLE:
            chosen.append(_shared(instance, chosen) or _best_example(scene, instance, colours, black))
            sources[instance.group, instance.name].append(f"example: {chosen[-1].file}")
            details.append(_from_example(scene, chosen[-1]))
            left[window] *= 1 - details[-1].share
    return details, {key: ", and ".join(each) for key, each in sources.items()}


def _for_face(
    scene: Scene, members: list[Instance], colours: Array, black: Array, sharp: bool, origin: tuple[int, int],
    sources: dict[tuple[int, str], list[str]],
) -> list[Detail]:  # fmt: skip
    """Return the detail for a face, which is the first of its `members`, and add to the `sources`.

    An example lends only to a part that neither the face's other side nor another photograph shows.
    """
    assert members[0].face
    suited = suiting(members[0].fit)
    if not (lent := lent_to_face(members[0].face, scene.picture, scene.hidden, colours, black, sharp, suited)):
        return []
    (detail, givers), chosen = lent, list[_Chosen]()
    picture, given = scene.picture.copy(), np.zeros(scene.hidden.shape, bool)
    picture[:, *detail.window], left = detail.template, scene.hidden.copy()
    for name, pixels in givers.items():
        given[detail.window] = pixels
        left &= ~given
        for each in (each for each in members if scene.hidden_share(each, given) > MIN_HIDDEN):
            sources[each.group, each.name].append(name or _other_side(each, scene, origin))
    given[detail.window] = detail.share > 0
    scene = replace(scene, picture=picture)
    for child in members[1:] if sharp else ():
        if scene.hidden_share(child, left) >= MIN_HIDDEN_IN_FACE:
            chosen.append(_shared(child, chosen) or _best_example(scene, child, colours, black, suited < SUITED))
            sources[child.group, child.name].append(f"example: {chosen[-1].file}")
            at, hidden = scene.window(child), scene.hidden[scene.window(child)]
            own = child.pose.to_own(centres(at))
            oval = np.interp(np.hypot(own.real, own.imag / child.model.aspect), OVAL, (1, 0))
            weight = oval * (1 - blur(hidden & ~left[at], FEATHER * child.pose.width / 2))
            difference = chosen[-1].picture.on(chosen[-1].pose, at)[0] - picture[:, *at]
            joined = picture[:, *at] + grafted(difference, weight, hidden, 2 * chosen[-1].reach * child.pose.width)
            # Around the example, the picture's own texture would bring stray lashes and nostrils.
            lent = left[at] & ((weight > 0.1) | members[0].face.seen_from(at).inside(hidden.shape))
            grainy = grain.matched(joined, lent, picture[:, *at], ~hidden)
            picture[:, *at], given[at] = np.where(lent, grainy, joined), given[at] | lent
    return [replace(detail, template=picture[:, *detail.window], share=given[detail.window].astype("f4"))]


def _named(name: str, frame: Pose, instance: Instance, origin: tuple[int, int]) -> str:
    box = Pose(origin[1], origin[0], 0).carry(frame).box(instance.model.aspect)
    return f"twin: {name} at {','.join(str(round(each)) for each in box)}"


def _other_side(instance: Instance, scene: Scene, origin: tuple[int, int]) -> str:
    """Name the part that lies opposite this one in its face."""
    opposite = (
        each for each in scene.instances if each.group == instance.group and each.name == instance.model.part.mirror
    )
    other = next(opposite, instance)
    return _named(other.name, other.pose, instance, origin)


def _opacity(scene: Scene, instance: Instance, beyond: float) -> Array:
    """Return a plane over the part's window that is 1 on the part and so far `beyond` it, and then fades."""
    model, places = instance.model, instance.pose.to_own(centres(scene.window(instance)))
    inside = np.clip(2 * model.sample(model.outline, places) - 0.5, 0, 1)
    ramp = (model.depth(places) + min(beyond, AROUND - model.part.margin)) / FEATHER
    return np.asarray(np.clip(ramp, 0, 1) * inside, "f4")


def _from_twin(scene: Scene, instance: Instance, twin: Twin, black: Array, sharp: bool) -> Detail:
    window, width = scene.window(instance), instance.pose.width
    template, visible = scene.picture_of(twin.frame, twin.mirrored).on(twin.pose, window)
    picture, hidden = scene.picture[:, *window], scene.hidden[window]
    template = _lit_alike(template, picture, dilate(hidden, 5) & ~hidden & (visible > 0.9), black)
    template = _without_outliers(
        template, picture, hidden, _opacity(scene, instance, -instance.model.part.margin) > 0, width
    )
    if not sharp:
        template = TWIN_WEIGHT * blur(template, TWIN_BLUR * width) + (1 - TWIN_WEIGHT) * picture
    unseen = blur(dilate((visible < 0.9) & hidden, 2 * round(FEATHER * width) + 1), FEATHER * width / 3)
    share = _opacity(scene, instance, TWIN_BEYOND * sharp) * (1 - unseen).clip(0, 1)
    return Detail(window, template, share, np.interp(twin.similarity, *TWIN_REACH) * width)


def _lit_alike(template: Array, picture: Array, boundary: Array, black: Array) -> Array:
    """Dim a twin to the hole's boundary. Light multiplies, so the shady side of a face has less contrast."""
    if not boundary.any():
        return template
    theirs, ours = (float(np.median(each[0, boundary] - black[0])) for each in (template, picture))
    if theirs * ours <= 0:
        return template
    gain = np.clip(ours / theirs, MIN_LIGHT_GAIN, 1)
    return np.asarray(black[:, None, None] + gain * (template - black[:, None, None]), "f4")


def _without_outliers(template: Array, picture: Array, hidden: Array, core: Array, width: float) -> Array:
    """Fall back on the picture's mean where the twin's boundary shows something else, such as the background."""
    boundary = dilate(hidden, 5) & ~hidden
    if not boundary.any() or not core.any():
        return template
    level = np.median((template - picture)[:, boundary], axis=1)[:, None, None]
    apart = blur(template[0] - picture[0] - level[0], FEATHER * width / 4)
    outliers = boundary & (np.abs(apart) > OUTLIER_CONTRAST * np.std(template[0, core]))
    near = blur(outliers, OUTLIER_REACH * width) / blur(boundary, OUTLIER_REACH * width).max()
    return np.asarray(template + np.minimum(3 * near, 1) * (picture + level - template))


def _in_colour(example: Example, around: Array, colours: Array) -> Array:
    """Return an example as (channels, height, width). A grey one takes the colours of light and dark `around` it."""
    if example.pixels.shape[2] == len(colours) == 3:
        return np.moveaxis(example.pixels @ colours, 2, 0).astype("f4")
    return np.asarray(example.pixels.mean(2) * shading(around.reshape(len(around), -1), colours)[:, None, None], "f4")


def _relit(example: Example, scene: Scene, instance: Instance, colours: Array, black: Array) -> "Array | None":
    """Scale each colour of an example so that its border has the picture's, as under other light or on other skin.

    Return None where the values are not amounts of light.
    """
    border = instance.model.extent / 2 * np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j, -1 - 1j])
    own = 0.95 * np.interp(np.arange(0, 4, 0.05), np.arange(5), border)
    pixels = example.pixels if example.pixels.shape[2] == len(colours) else example.pixels.mean(2, keepdims=True)
    here = np.median(linear(np.moveaxis(scene.picture, 0, 2), instance.pose.to_image(own)) - black, axis=0)
    light, theirs = np.linalg.pinv(colours.T) @ here, np.median(instance.model.sample(pixels, own), axis=0)
    if light.min() <= 0 or theirs.min() <= 0.1 * pixels.max():
        return None
    gamma = (instance.exposure or 0) * instance.model.brightness / light.mean()
    ratios = np.maximum(pixels, 0) / theirs
    shaded = light * np.minimum(ratios, 1) ** np.clip(gamma, 1, MAX_GAMMA)
    # What is lighter than the border, such as teeth or a gleam, does not take its colour.
    relit = shaded + light.max() * np.maximum(ratios - 1, 0)
    return np.asarray(np.moveaxis(relit @ colours + black, 2, 0), "f4")


def _richest(examples: list[Example], width: float, channels: int) -> list[Example]:
    """Keep the examples in colour if the picture is, and then those large enough for `width` pixels, if any are."""
    examples = [each for each in examples if each.pixels.shape[2] == channels == 3] or examples
    enough = min(width, max(each.pixels.shape[1] for each in examples)) / MAX_ENLARGING
    return [each for each in examples if each.pixels.shape[1] >= enough]


def _high_passed(thumbnail: Array) -> Array:
    return np.asarray((thumbnail - blur(thumbnail, THUMBNAIL / 5)).ravel())


def _best_example(
    scene: Scene, instance: Instance, colours: Array, black: Array, is_mean_poor: bool = False
) -> _Chosen:
    """Choose the example nearest to the posterior mean, and give it that mean's contrast.

    If the mean is poor, or is that of few examples, the example keeps its own contrast and more of its shading.
    """
    model, pose, window = instance.model, instance.pose, scene.window(instance)
    shape = (max(round(THUMBNAIL * model.extent.imag / model.extent.real), 2), THUMBNAIL)
    around = scene.picture[:, *window]
    softened = np.moveaxis(blur(around, pose.width / THUMBNAIL / 2), 0, 2)
    own = _high_passed(
        np.moveaxis(linear(softened, pose.seen_from(window).to_image(lattice(shape, model.extent))), 2, 0)
    )
    examples = _richest(model.examples[instance.variant], pose.width * model.extent.real, len(colours))
    small = (replace(each, pixels=resized(each.pixels, shape)) for each in examples)
    others = np.array([_high_passed(_in_colour(each, around, colours)) for each in small])
    sizes = np.linalg.norm(others, axis=1) + 1e-9
    best = int(np.argmax(others @ own / sizes))

    width = examples[best].pixels.shape[1]
    height = max(round(width * model.extent.imag / model.extent.real), 2)
    example = replace(examples[best], pixels=resized(examples[best].pixels, (height, width)))
    pixels = _in_colour(example, around, colours) * float(CONTRAST_BOOST * np.linalg.norm(own) / sizes[best])
    few = is_mean_poor or len({each.file for each in examples}) <= FEW
    if few and (relit := _relit(example, scene, instance, colours, black)) is not None:
        pixels = relit
    picture = Picture(
        pixels, np.ones((height, width), bool), Pose(width / 2, height / 2, np.log(width / model.extent.real))
    )
    weight = _opacity(scene, instance, 0.0) * np.where(scene.hidden[window], 0.3, 1)
    pose = scene.aligned(picture, instance, weight, near(pose, SETTLED_SPREAD))[0]
    return _Chosen(instance, picture, pose, example.file, FEW_REACH if few else EXAMPLE_REACH)


def _shared(instance: Instance, chosen: list[_Chosen]) -> _Chosen | None:
    """Return the example of the part's twin if that is hidden too, so that the two match."""
    for each in chosen:
        paired = each.instance.name == (instance.model.part.mirror or instance.name)
        paired &= each.instance.group == instance.group or not instance.model.nested
        if paired and abs(each.pose.centre - instance.pose.centre) < 3 * instance.pose.width:
            mirrored = each.instance.name != instance.name or instance.model.symmetric
            picture = replace(each.picture, mirrored=each.picture.mirrored != mirrored)
            return replace(each, instance=instance, picture=picture, pose=instance.pose)
    return None


def _from_example(scene: Scene, chosen: _Chosen) -> Detail:
    instance, window = chosen.instance, scene.window(chosen.instance)
    share, hidden = _opacity(scene, instance, EXAMPLE_BEYOND), scene.hidden[window]
    template = chosen.picture.on(chosen.pose, window)[0]
    template = grain.matched(template, hidden & (share > 0.5), scene.picture[:, *window], ~hidden)
    return Detail(window, template, share, chosen.reach * instance.pose.width)
