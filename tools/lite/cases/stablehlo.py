"""The StableHLO ops for which LiteRT has kernels."""

from tools.lite.draw import BOOL, F32, I32, I64, Draw, Kind, generates


def _reducer(d: Draw) -> None:
    d.subgraph()
    name = d.pick("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")
    d.op(f"STABLEHLO_{name}", [d.input([]), d.input([])], (F32, []))


@generates(
    "STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_AND "
    "STABLEHLO_SHIFT_LEFT"
)
def _elementwise(d: Draw, name: str) -> None:
    kind, shape = d.pick(I32, BOOL) if name.endswith("AND") else I32, d.shape(1)
    d.op(
        name,
        [d.input(shape, kind), d.input(shape, kind, d.random.integers(0, 9, shape))],
        (kind, shape),
    )


@generates("STABLEHLO_GATHER")
def _gather(d: Draw, name: str) -> None:
    d.op(
        name,
        [d.input([3, 4, 2]), d.input([2, 2], I64, d.random.integers(0, 3, [2, 2]))],
        (F32, [2, 2, 2]),
        "StablehloGather",
        offsetDims=[1, 2],
        collapsedSliceDims=[0],
        startIndexMap=[1, 0],
        indexVectorDim=1,
        sliceSizes=[1, 2, 2],
    )


@generates("STABLEHLO_SCATTER")
def _scatter(d: Draw, name: str) -> None:
    d.op(
        name,
        [d.input([4, 3]), d.input([2, 1], I64, d.random.integers(0, 4, 2)), d.input([2, 3])],
        (F32, [4, 3]),
        "StablehloScatter",
        updateWindowDims=[1],
        insertedWindowDims=[0],
        scatterDimsToOperandDims=[0],
        indexVectorDim=1,
        updateComputationSubgraphIndex=1,
    )
    _reducer(d)


@generates("STABLEHLO_PAD")
def _pad(d: Draw, name: str) -> None:
    low, high, between = d.whole(-1, 2), d.whole(0, 2), d.whole(0, 1)
    amounts = {
        "edgePaddingLow": [low, 0],
        "edgePaddingHigh": [high, 1],
        "interiorPadding": [between, 0],
    }
    result = (F32, [low + high + 3 + 2 * between, 3])
    d.op(name, [d.input([3, 2]), d.input([])], result, "StablehloPad", **amounts)


@generates("STABLEHLO_REDUCE_WINDOW")
def _window(d: Draw, name: str) -> None:
    d.op(
        name,
        [d.input([4, 5]), d.constant(0.0, F32)],
        (F32, [2, 3]),
        "StablehloReduceWindow",
        windowDimensions=[2, 2],
        windowStrides=[2, 1],
        baseDilations=[1, 1],
        windowDilations=[1, 2],
        padding=[1, 0, 0, 0],
        bodySubgraphIndex=1,
    )
    d.subgraph()
    d.op(d.pick("STABLEHLO_ADD", "STABLEHLO_MAXIMUM"), [d.input([]), d.input([])], (F32, []))


@generates("REDUCE_WINDOW")
def _plain_window(d: Draw, name: str) -> None:
    settings = [d.constant(each, I64) for each in ([2, 2], [d.whole(1, 2), 1], [1, d.whole(1, 2)])]
    operands = [d.input([4, 5]), d.input([]), *settings]
    d.op(name, operands, F32, "ReduceWindow", reduceFunction=d.whole(1, 4))


@generates("STABLEHLO_RNG_BIT_GENERATOR")
def _bits(d: Draw, name: str) -> None:
    words, result = Kind("uint64"), (d.kind("uint32 uint64"), [d.pick(4, 6)])
    options = {"algorithm": d.whole(0, 2)}
    d.op(name, [d.input([2], words)], [(words, [2]), result], "StablehloRngBitGenerator", **options)


@generates("STABLEHLO_COMPOSITE STABLEHLO_CASE")
def _subgraphs(d: Draw, name: str) -> None:
    if name == "STABLEHLO_CASE":
        operands = [d.input([], I32, d.whole(-1, 2)), d.input([3])]
        d.op(name, operands, (F32, [3]), "StablehloCase", branchSubgraphIndices=[1, 2])
    else:
        options = {"name": "demo.exp", "decompositionSubgraphIndex": 1, "compositeAttributes": [0]}
        d.op(name, [d.input([3])], (F32, [3]), "StableHLOComposite", **options)
    for inner in ("EXP", "NEG"):
        d.subgraph()
        d.op(inner, [d.input([3])], (F32, [3]))
