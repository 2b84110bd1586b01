//! Why Tenfold does not run the ops of add-ons, and those that reach outside the process.

/// Each package, with what the names of its ops begin with.
const PACKAGES: &[(&str, &str)] = &[
    ("scann", "Scann>"),
    ("tensorflow-decision-forests", "SimpleML"),
    ("tensorflow-addons", "Addons>"),
    ("tensorflow-io", "IO> Io"),
    ("tensorflow-recommenders-addons", "TFRA>"),
    ("horovod", "Horovod"),
    (
        "tensorflow-compression",
        "CreateRange EntropyDecode EntropyEncode PmfToQuantizedCdf RangeDecode RangeEncode RunLengthGamma UnboundedIndexRange",
    ),
    ("tensorflow-quantum", "Tfq"),
    (
        "tf-sentencepiece",
        "SentencepieceEncode SentencepieceDecode SentencepieceGet SentencepieceIdToPiece SentencepiecePieceToId",
    ),
    ("struct2tensor", "DecodeProtoSparse DecodeProtoMap EquiJoin ParquetDataset RunLengthBefore"),
    (
        "tensorflow-text",
        "TFText> ConstrainedSequence FindSourceOffsets MaxSpanningTree NormalizeUTF8WithOffsetsMap PhraseTokenize RougeL SentenceFragments SplitMergeTokenize TokenizerFromLogits",
    ),
    ("TensorRT", "TRTEngineOp CreateTRTResource InitializeTRTResource"),
    ("tensorflow-neuron", "NeuronOp"),
];

/// Each reason, with the ops that it holds for.
const REASONS: &[(&str, &str)] = &[
    (
        "it opens a socket, which no model may do",
        "Rpc TryRpc RpcCall RpcClient RpcServer RpcServerRegister RpcServerStart",
    ),
    (
        crate::host::FILES_HELP,
        "GenerateVocabRemapping ImmutableConst InitializeTableFromTextFile InitializeTableFromTextFileV2 \
         LoadAndRemapMatrix MatchingFiles MergeV2Checkpoints PrintV2 ReadFile Restore RestoreSlice \
         RestoreV2 Save SaveSlices SaveV2 WriteFile",
    ),
];

/// Why an op such as `tf.Rpc` is refused, if there is more to say than that it is.
pub fn refusal(name: &str) -> Option<String> {
    let name = name.strip_prefix("tf.")?;
    let package =
        PACKAGES.iter().find(|(_, starts)| starts.split(' ').any(|start| name.starts_with(start)));
    let reason = REASONS.iter().find(|(_, ops)| ops.split(' ').any(|op| op == name));
    let belongs = package
        .map(|(package, _)| format!("it belongs to the add-on {package}, and not to TensorFlow"));
    belongs.or(reason.map(|(reason, _)| reason.to_string()))
}
