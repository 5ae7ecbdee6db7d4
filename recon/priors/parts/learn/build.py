"""Making a library from boxes drawn on whole pictures: align the examples, nest the parts, cut them out."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Box, Drawn
from recon.grids import windows
from recon.native import threads
from recon.native.progress import progress
from recon.pose.align import Picture, align
from recon.pose.pose import Pose, PosePrior, centres, cut_out
from recon.pose.sampling import resized
from recon.priors.parts.learn.examples import LARGEST_SIDE
from recon.priors.parts.library import Example, Library, Part, Relation

# These constants are empirical, unless their comment gives a source.
MARGIN = 0.12  # This fraction of a box's width is kept around it. There, a part fades into the picture.
BOX_ERROR = 0.05  # A drawn box may be off by about this much: in its widths, in log size and in radians.
MAX_MOVE = 4 * BOX_ERROR  # Alignment moves a box by at most this much, in the same units.
ROUNDS = 3  # The mean is taken this many times, and each time the examples are aligned to it.
CELLS = 32  # Alignment compares this many cells across a part.
MAX_CROPS = 32  # More crops than this are not aligned. Their mean is sharp enough, and their modes learn the rest.
MIN_CHILDREN = 3  # A parent follows its children only if it has this many.
MIN_LEVER = 0.2  # Children closer together than this, in their parent's widths, barely fix its size or tilt.
NESTED = 0.8  # A part is a child if this fraction of its box lies inside the parent's, in most pictures.
MIN_SPREAD = Pose(0.008, 0.008, 0.02, 0.015)  # A child's pose has this deviation, however well a few examples agree.
KEPT_SIDE = 1.5 * LARGEST_SIDE  # A drawn part keeps at most this many pixels a side.
ALIGNING_SIDE = 64  # It is aligned on a copy with at most this many.


@dataclass(frozen=True, eq=False)
class _Piece:
    """The surroundings of a drawn box, so that whole pictures need not stay in memory."""

    drawn: Drawn
    pixels: Array  # (height, width, 1 or 3)
    frame: Pose  # The map from the piece's pixel coordinates to the picture's.
    pose: Pose  # The part's pose in the piece's pixel coordinates.


_Pieces = dict[str, list[_Piece]]


def _twin(name: str) -> str:
    """Return the name of a part's mirror image."""
    for own, other in (("left_", "right_"), ("right_", "left_")):
        if name.startswith(own):
            return other + name.removeprefix(own)
    return name


def _piece(drawn: Drawn, picture: Array, pose: Pose, aspect: float, side: float) -> _Piece:
    """Cut out the surroundings of the part at `pose`, reduced so that the part has at most `side` pixels a side."""
    extent = complex(1, aspect) + 0.4 * (1 + 1j) * (1 + max(aspect, 1))
    step = pose.width * max(aspect, 1) / side
    if step <= 1:
        window = pose.window(extent, (picture.shape[0], picture.shape[1]))
        frame, pixels = Pose(window[1].start, window[0].start, 0.0), picture[window].astype("f4")
    else:
        shape = (round(extent.imag * pose.width / step), round(extent.real * pose.width / step))
        pixels = cut_out(picture, pose, complex(shape[1], shape[0]) * step / pose.width, shape)
        frame = Pose(pose.x - shape[1] * step / 2, pose.y - shape[0] * step / 2, np.log(step))
    return _Piece(drawn, pixels, frame, frame.relative(pose))


def cut_example(pixels: Array, pose: Pose, aspect: float, width: float, margin: float, variant: str | None) -> Example:
    """Cut out the part at `pose`, `width` pixels wide, with its margin."""
    extent = complex(1, aspect) + 2 * margin * (1 + 1j)
    shape = (max(round(extent.imag * width), 2), max(round(extent.real * width), 2))
    return Example(cut_out(pixels, pose, extent, shape), None, variant)


def _examples(pieces: _Pieces, name: str, aspect: float, twins: dict[str, str]) -> list[Example]:
    """Cut out a part's examples. They get the same size as its twin's."""
    width = float(np.median([each.pose.width for each in pieces[name] + pieces[twins.get(name, name)]]))

    def cut(piece: _Piece) -> Example:
        return cut_example(piece.pixels, piece.pose, aspect, width, MARGIN, piece.drawn.variant)

    return list(threads.each(cut, pieces[name]))


def _aligned(pieces: list[_Piece], starts: list[Pose], examples: list[Example]) -> list[_Piece]:
    """Move each piece to fit the examples' mean. On average the poses stay those of the drawn boxes."""

    def mean(variant: str | None) -> Picture:
        greys = [each.pixels[..., 0] for each in examples if each.variant == variant]
        grey = np.mean([(each - each.mean()) / (each.std() or 1) for each in greys], axis=0)
        frame = Pose(grey.shape[1] / 2, len(grey) / 2, np.log(grey.shape[1] / (1 + 2 * MARGIN)))
        return Picture(grey[None], np.ones(grey.shape, bool), frame)

    means = {variant: mean(variant) for variant in {each.variant for each in examples}}

    def move(index: int) -> Pose:
        grey, start, picture = pieces[index].pixels[..., 0], starts[index], means[pieces[index].drawn.variant]
        own = pieces[index].pose.to_own(centres(windows.whole(grey.shape)))
        inside = (abs(own.real) < 0.5) & (abs(own.imag) < len(picture.visible) / picture.frame.width / 2 - MARGIN)
        pose_prior = PosePrior(start, Pose(*BOX_ERROR * np.array([start.width, start.width, 1, 1])))
        found = align(picture, grey, 1.0 * inside, pose_prior, max(start.width / CELLS, 1))
        return start.relative(found.pose)

    moves = np.array(list(threads.each(move, range(len(pieces)))))
    moves = np.clip(moves - moves.mean(0), -MAX_MOVE, MAX_MOVE)
    return [replace(piece, pose=start.carry(Pose(*move))) for piece, start, move in zip(pieces, starts, moves.tolist())]


def _parents(rows: Sequence[Drawn]) -> dict[str, str]:
    """For each part whose boxes mostly lie inside a larger part's, return the smallest such part."""
    by_picture, areas, inside = defaultdict(list), defaultdict(list), Counter[tuple[str, str]]()
    for row in rows:
        by_picture[row.picture].append(row)
        areas[row.name].append(row.box.area)
    for row in rows:
        around = {each.name for each in by_picture[row.picture] if row.box.overlap(each.box) >= NESTED * row.box.area}
        inside.update((row.name, name) for name in around)
    size, parents = {name: np.median(each) for name, each in areas.items()}, dict[str, str]()
    for (child, parent), count in sorted(inside.items(), key=lambda item: -size[item[0][1]]):
        if size[parent] > 1.2 * size[child] and 2 * count > len(areas[child]):
            parents[child] = parent
    return parents


def _relative_poses(children: list[_Piece], parents: list[_Piece]) -> list[tuple[int, Pose]]:
    """For each child that lies in a parent, return that parent's index and the child's pose in its coordinates."""
    by_picture, found = defaultdict(list), []
    for index, each in enumerate(parents):
        by_picture[each.drawn.picture].append(index)
    for child in children:
        overlaps = {at: parents[at].drawn.box.overlap(child.drawn.box) for at in by_picture[child.drawn.picture]}
        if any(overlaps.values()):
            index = max(overlaps, key=lambda at: overlaps[at])
            parent = parents[index]
            found.append((index, parent.frame.carry(parent.pose).relative(child.frame.carry(child.pose))))
    return found


def _following(parents: list[_Piece], families: list[list[_Piece]]) -> list[_Piece]:
    """Move each parent so that its children lie where they usually do.

    By itself, a part aligns by its strongest edges. A face would align by its hair, and its mean have blurred eyes.
    """
    pairs, moved = defaultdict(list), list(parents)
    for children in families:
        poses = _relative_poses(children, parents)
        usual = np.mean([complex(pose.x, pose.y) for _, pose in poses])
        for index, pose in poses:
            pairs[index].append((usual, complex(pose.x, pose.y)))
    for index, each in pairs.items():
        usual, actual = np.array(each).T
        centred = usual - usual.mean()
        turn = np.log(1 + np.vdot(centred, actual - usual) / (np.vdot(centred, centred) + MIN_LEVER**2))
        shift = actual.mean() - np.exp(turn) * usual.mean()
        if len(each) >= MIN_CHILDREN and abs(shift) < MAX_MOVE:
            pose = parents[index].pose.carry(Pose(shift.real, shift.imag, turn.real, turn.imag))
            moved[index] = replace(parents[index], pose=pose)
    return moved


def _relation(parent: str, poses: Array) -> Relation:
    spread = np.hypot(poses.std(0), np.multiply(MIN_SPREAD, 1 + 4 / len(poses)))
    return Relation(parent, Pose(*poses.mean(0).tolist()), Pose(*spread.tolist()))


def _all_aligned(pieces: _Pieces, aspects: dict[str, float], twins: dict[str, str]) -> _Pieces:
    """Take each part's mean and align its pieces to it, in turn, on small grey copies."""
    small = {
        name: [_piece(p.drawn, p.pixels.mean(2, keepdims=True), p.pose, aspects[name], ALIGNING_SIDE) for p in own]
        for name, own in pieces.items()
    }
    starts = {name: [each.pose for each in own] for name, own in small.items()}
    rounds = [name for _ in range(ROUNDS) for name in small if len(small[name]) > 1]
    for name in progress(rounds, len(rounds), "round"):
        examples = _examples(small, name, aspects[name], twins)
        if name in twins:
            examples += [each.mirrored() for each in _examples(small, twins[name], aspects[name], twins)]
        small[name] = _aligned(small[name], starts[name], examples)
    return {
        name: [replace(piece, pose=copy.frame.carry(copy.pose)) for piece, copy in zip(own, small[name])]
        for name, own in pieces.items()
    }


def aligned_crops(examples: list[Example]) -> list[Example]:
    """Align crops from an editor as drawn boxes are aligned. Where a crop moves, its edge is repeated."""
    if not 2 <= len(examples) <= MAX_CROPS or any(each.outline is not None for each in examples):
        return examples
    aspect, pieces = float(np.median([len(each.pixels) / each.pixels.shape[1] for each in examples])), []
    for each in examples:
        width = each.pixels.shape[1]
        height = max(round(aspect * width), 2)
        box, pixels = Box(0, 0, width, height), resized(each.pixels, (height, width))
        pieces.append(_Piece(Drawn("", "", box, each.variant), pixels, Pose(0, 0, 0), Pose.of(box, aspect)))
    moved = _all_aligned({"": pieces}, {"": aspect}, {})[""]
    crops = (cut_example(each.pixels, each.pose, aspect, each.drawn.box.width, 0, None) for each in moved)
    return [replace(each, pixels=crop.pixels) for each, crop in zip(examples, crops)]


def build(rows: Sequence[Drawn], fetch: Callable[[str], Array], mirror: bool) -> Library:
    """`fetch` gives a picture as (height, width, 1 or 3). With `mirror`, twins are learnt from each other."""
    names = list(dict.fromkeys(row.name for row in rows))
    twins = {name: _twin(name) for name in names if mirror and _twin(name) in names}
    aspects = {
        name: float(np.median([r.box.height / r.box.width for r in rows if r.name in (name, twins.get(name))]))
        for name in names
    }
    pieces = {name: list[_Piece]() for name in names}
    picture = functools.lru_cache(1)(fetch)  # The boxes are taken picture by picture, so each is fetched once.
    for row in progress(sorted(rows, key=lambda row: row.picture), len(rows), "box"):
        aspect = aspects[row.name]
        pieces[row.name].append(_piece(row, picture(row.picture), Pose.of(row.box, aspect), aspect, KEPT_SIDE))
    pieces = _all_aligned(pieces, aspects, twins)
    library, parents = Library(), _parents(rows)
    for name in dict.fromkeys(parents.values()):
        pieces[name] = _following(pieces[name], [pieces[child] for child in parents if parents[child] == name])
    places = {name: [pose for _, pose in _relative_poses(pieces[name], pieces[parents[name]])] for name in parents}
    for name in names:
        part = Part(_examples(pieces, name, aspects[name], twins), MARGIN, mirror=twins.get(name))
        poses = places.get(name, [])
        if name in parents and name in twins and parents.get(twins[name], "") == twins.get(parents[name]):
            poses = poses + [pose.mirrored() for pose in places[twins[name]]]  # The twin's places count too.
        if poses:
            library[name] = replace(part, relation=_relation(parents[name], np.array(poses)))
        else:
            boxes = [row.box for row in rows if row.name == name]
            library[name] = replace(part, box=Box(*np.median(boxes, axis=0).tolist()))
    return library
