"""Ops that choose by chance. Each case has seeds of its own, so its kernel is new."""

from typing import Any

import numpy as np
import tensorflow as tf

from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge, fill_constant


def _seeds(d: Draw) -> dict[str, Any]:
    return {"seed": d.between(1, 1 << 30), "seed2": d.between(0, 1 << 30)}


def _in_new_session(d: Draw) -> None:
    """Runs the op in a graph that is too old for it to have been removed, with a fresh kernel."""

    def run(*operands: Any) -> Any:
        node, definition = d.definition.node[-1], tf.compat.v1.GraphDef()
        definition.versions.producer = 1
        for name, operand in zip(node.input, operands, strict=True):
            fill_constant(definition.node.add(name=name, op="Const"), operand.numpy())
        definition.node.append(node)
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            results = session.run(
                tf.import_graph_def(definition, return_elements=[f"{node.name}:0"])
            )
        return [tf.constant(result) for result in results]

    d.stand_in = run


_SAMPLERS = "Uniform LogUniform LearnedUnigram ThreadUnsafeUnigram FixedUnigram All"


@cases(" ".join(f"{kind}CandidateSampler" for kind in _SAMPLERS.split()))
def sampler(d: Draw) -> list[Edge]:
    classes, columns = d.between(4, 20), d.between(1, 2)
    options = {"num_true": columns, "num_sampled": classes, "unique": d.flag(), **_seeds(d)}
    if not d.name.startswith("All"):
        options.update(
            range_max=classes, num_sampled=classes + 1 if d.rarely() else d.between(1, 3)
        )
    if d.name.startswith("Fixed"):
        reserved = d.between(0, 1)
        weights = [float(d.between(1, 9)) for _ in range(classes - reserved + d.rarely())]
        options.update(unigrams=weights, num_reserved_ids=reserved, distortion=d.pick(1.0, 0.75))
    truths = d.indices(d.like([d.between(1, 3), columns]), classes).astype("int64")
    return d.run(d.operand(truths), **options)


@cases("ComputeAccidentalHits")
def accidental_hits(d: Draw) -> list[Edge]:
    columns = d.between(1, 3)
    operands = d.tensor(d.like([d.between(0, 4), columns]), "int64"), d.tensor([9], "int64")
    return d.run(*operands, num_true=columns)


@cases(
    "SampleDistortedBoundingBox SampleDistortedBoundingBoxV2 StatelessSampleDistortedBoundingBox"
)
def distorted_box(d: Draw) -> list[Edge]:
    size = np.array([d.between(1, 100), d.between(1, 100), 3], d.dtype())
    corners = [
        [d.random.uniform(0, 0.5) + shift for shift in (0, 0, 0.5, 0.5)]
        for _ in range(d.between(0, 2))
    ]
    boxes = np.array(corners, "float32").reshape(1, -1, 4) + d.rarely()
    operands, coverage = [d.operand(size), d.operand(boxes)], d.pick(0.0, 0.1, 0.7) - d.rarely()
    options: dict[str, Any] = {
        "aspect_ratio_range": d.pick([0.75, 1.33], [0.2, 4.0]),
        "area_range": [0.5, 2.0] if d.rarely() else d.pick([0.05, 1.0], [0.3, 0.4]),
        "max_attempts": d.pick(1, 100, 100),
        "use_image_if_no_bounding_boxes": not d.rarely(),
    }
    if d.name == "SampleDistortedBoundingBox":
        return d.run(*operands, min_object_covered=coverage, **options, **_seeds(d))
    operands.append(d.operand(np.array(coverage, "float32")))
    if d.name.startswith("Stateless"):
        return d.run(*operands, d.tensor([2], d.index_type()), **options)
    return d.run(*operands, **options, **_seeds(d))


@cases("RandomCrop")
def random_crop(d: Draw) -> list[Edge]:
    shape, seeds = [d.between(1, 6), d.between(1, 6), d.between(1, 2)], _seeds(d)
    size = [d.between(1, length) + 6 * d.rarely() for length in shape[:2]]
    _in_new_session(d)
    image = d.tensor(shape, d.pick("float32", "uint8", "int64"))
    return d.run(image, d.operand(np.array(size, "int64")), **seeds)


@cases("FractionalMaxPool FractionalAvgPool")
def fractional_pool(d: Draw) -> list[Edge]:
    image = d.tensor([d.between(1, 2), d.between(2, 11), d.between(3, 11), d.between(1, 2)])
    ratios = [1.0, d.pick(1.0, 1.41, 2.0), 0.5 if d.rarely() else d.pick(1.2, 1.73, 2.6), 1.0]
    flags = {"pseudo_random": d.flag(), "overlapping": d.flag(), "deterministic": not d.rarely()}
    return d.run(image, pooling_ratio=ratios, **flags, **_seeds(d))


@cases("ExtractGlimpse ExtractGlimpseV2")
def glimpse(d: Draw) -> list[Edge]:
    shape, noise = (
        [d.between(1, 2), d.between(1, 7), d.between(1, 7), 2],
        d.pick("zero", "zero", "uniform", "gaussian"),
    )
    # Noise keeps to the range of the image's values, so it is known where they are all one.
    image = d.values(shape, "float32") if noise == "zero" else np.full(shape, 1.5, "float32")
    operands = (
        d.operand(image),
        d.operand(np.array(d.sizes(2), "int32")),
        d.tensor(d.like([shape[0], 2]), "float32"),
    )
    return d.run(
        *operands, centered=d.flag(), normalized=d.flag(), uniform_noise=d.rarely(), noise=noise
    )
