//! Every op, in one table from which the dialect, the reader and the writer follow.
//!
//! An entry begins with each op's code in a file, the number of its table of options, its name and
//! its Rust type. Then come the operands: those after `|` may be left out, and the one after `;`
//! takes all the rest. Each option has its slot in the table, and a default is the file's default.

use tenfold_ir::{Attributes, DType, Elements, OpDef, OpView, Result, Signature, Types};
use tenfold_ir::{declare_op, ensure, family};

use super::builtin::{Builtin, builtins, definition, operand_count, result_count, result_element};
pub use super::kinds::*;
use crate::file::schema::Field;

builtins! {
    // Functions of one element.
    Pure [
        101 78 "tfl.abs" Abs, 104 0 "tfl.ceil" Ceil, 108 84 "tfl.cos" Cos, 111 0 "tfl.elu" Elu,
        47 33 "tfl.exp" Exp, 8 0 "tfl.floor" Floor, 117 91 "tfl.hard_swish" HardSwish,
        73 0 "tfl.log" Log, 87 63 "tfl.logical_not" LogicalNot, 14 0 "tfl.logistic" Logistic,
        59 42 "tfl.neg" Neg, 19 0 "tfl.relu" Relu, 21 0 "tfl.relu6" Relu6,
        152 0 "tfl.relu_0_to_1" Relu0To1, 20 0 "tfl.relu_n1_to_1" ReluN1To1,
        116 0 "tfl.round" Round, 76 0 "tfl.rsqrt" Rsqrt, 158 123 "tfl.sign" Sign,
        66 0 "tfl.sin" Sin, 75 0 "tfl.sqrt" Sqrt, 92 66 "tfl.square" Square, 28 0 "tfl.tanh" Tanh,
        135 0 "tfl.complex_abs" ComplexAbs, 133 0 "tfl.imag" Imag, 134 0 "tfl.real" Real,
        159 124 "tfl.bitcast" Bitcast, 93 67 "tfl.zeros_like" ZerosLike,
        6 38 "tfl.dequantize" Dequantize, 114 89 "tfl.quantize" Quantize,
        124 99 "tfl.densify" Densify,
    ] { (input) -> (output) }
    Pure [98 75 "tfl.leaky_relu" LeakyRelu] { (input) -> (output) 0 alpha: Float }
    Pure [150 116 "tfl.gelu" Gelu] { (input) -> (output) 0 approximate: Bool = false }
    Pure [53 37 "tfl.cast" Cast] {
        (input) -> (output)
        0 in_data_type: MaybeElement,
        1 out_data_type: MaybeElement,
    }
    Pure [80 58 "tfl.fake_quant" FakeQuant] {
        (input) -> (output)
        0 min: Float, 1 max: Float, 2 num_bits: Int, 3 narrow_range: Bool = false,
    }
    Pure [147 115 "tfl.bucketize" Bucketize] { (input) -> (output) 0 boundaries: Floats }

    // Functions of elements that broadcast.
    Pure [0 11 "tfl.add" Add, 41 28 "tfl.sub" Sub] {
        (lhs, rhs) -> (output)
        0 fused_activation_function: Activation = Activation::None,
        1 pot_scale_int16: Bool = true,
    }
    Pure [18 21 "tfl.mul" Mul, 42 29 "tfl.div" Div] {
        (lhs, rhs) -> (output)
        0 fused_activation_function: Activation = Activation::None,
    }
    Pure [
        156 122 "tfl.atan2" Atan2, 160 125 "tfl.bitwise_xor" BitwiseXor, 71 53 "tfl.equal" Equal,
        90 65 "tfl.floor_div" FloorDiv, 95 72 "tfl.floor_mod" FloorMod,
        61 44 "tfl.greater" Greater, 62 45 "tfl.greater_equal" GreaterEqual,
        58 41 "tfl.less" Less, 63 46 "tfl.less_equal" LessEqual,
        86 62 "tfl.logical_and" LogicalAnd, 84 60 "tfl.logical_or" LogicalOr,
        55 39 "tfl.maximum" Maximum, 57 39 "tfl.minimum" Minimum, 72 54 "tfl.not_equal" NotEqual,
        78 56 "tfl.pow" Pow, 161 126 "tfl.right_shift" RightShift,
        99 76 "tfl.squared_difference" SquaredDifference,
    ] { (lhs, rhs) -> (output) }
    Pure [54 0 "tfl.prelu" Prelu] { (input, alpha) -> (output) }
    Pure [64 47 "tfl.select" Select, 123 98 "tfl.select_v2" SelectV2] {
        (condition, x, y) -> (output)
    }
    Pure [106 82 "tfl.add_n" AddN] { (; inputs) -> (sum) }

    // Products.
    Pure [3 1 "tfl.conv_2d" Conv2D] {
        (input, filter | bias) -> (output)
        0 padding: Padding, 1 stride_w: Int, 2 stride_h: Int,
        3 fused_activation_function: Activation = Activation::None, 4 dilation_w_factor: Int = 1,
        5 dilation_h_factor: Int = 1, 6 quantized_bias_type: MaybeElement,
    }
    Pure [4 2 "tfl.depthwise_conv_2d" DepthwiseConv2D] {
        (input, filter | bias) -> (output)
        0 padding: Padding, 1 stride_w: Int, 2 stride_h: Int, 3 depth_multiplier: Int,
        4 fused_activation_function: Activation = Activation::None, 5 dilation_w_factor: Int = 1,
        6 dilation_h_factor: Int = 1,
    }
    Pure [67 49 "tfl.transpose_conv" TransposeConv] {
        (output_shape, weights, input | bias) -> (output)
        0 padding: Padding, 1 stride_w: Int, 2 stride_h: Int,
        3 fused_activation_function: Activation = Activation::None,
        4 quantized_bias_type: MaybeElement,
    }
    Pure [132 106 "tfl.conv_3d" Conv3D] {
        (input, filter | bias) -> (output)
        0 padding: Padding, 1 stride_d: Int, 2 stride_w: Int, 3 stride_h: Int,
        4 fused_activation_function: Activation = Activation::None, 5 dilation_d_factor: Int = 1,
        6 dilation_w_factor: Int = 1, 7 dilation_h_factor: Int = 1,
    }
    Pure [141 106 "tfl.conv_3d_transpose" Conv3DTranspose] {
        (output_shape, filter, input | bias) -> (output)
        0 padding: Padding, 1 stride_d: Int, 2 stride_w: Int, 3 stride_h: Int,
        4 fused_activation_function: Activation = Activation::None, 5 dilation_d_factor: Int = 1,
        6 dilation_w_factor: Int = 1, 7 dilation_h_factor: Int = 1,
    }
    Pure [9 8 "tfl.fully_connected" FullyConnected] {
        (input, filter | bias) -> ([output])
        0 fused_activation_function: Activation = Activation::None,
        1 weights_format: WeightsFormat = WeightsFormat::Default, 2 keep_num_dims: Bool = false,
        3 asymmetric_quantize_inputs: Bool = false, 4 quantized_bias_type: MaybeElement,
        5 quant_spec: Bytes = Bytes::default(),
    }
    Pure [126 101 "tfl.batch_matmul" BatchMatMul] {
        (x, y) -> (output)
        0 adj_x: Bool = false, 1 adj_y: Bool = false, 2 asymmetric_quantize_inputs: Bool = false,
    }
    Pure [131 105 "tfl.rfft2d" Rfft2D] { (input, fft_length) -> (output) }

    // Windows, normalisation and reductions.
    Pure [
        1 5 "tfl.average_pool_2d" AveragePool2D, 12 5 "tfl.l2_pool_2d" L2Pool2D,
        17 5 "tfl.max_pool_2d" MaxPool2D,
    ] {
        (input) -> (output)
        0 padding: Padding, 1 stride_w: Int, 2 stride_h: Int, 3 filter_width: Int,
        4 filter_height: Int, 5 fused_activation_function: Activation = Activation::None,
    }
    Pure [205 20 "tfl.reduce_window" ReduceWindow] {
        (input, init_value, window_shape, window_strides, window_dilations) -> (output)
        0 reduce_function: Reducer,
    }
    Pure [23 15 "tfl.resize_bilinear" ResizeBilinear] {
        (input, size) -> (output)
        2 align_corners: Bool = false, 3 half_pixel_centers: Bool = false,
    }
    Pure [97 74 "tfl.resize_nearest_neighbor" ResizeNearestNeighbor] {
        (input, size) -> (output)
        0 align_corners: Bool = false, 1 half_pixel_centers: Bool = false,
    }
    Pure [25 9 "tfl.softmax" Softmax] { (input) -> (output) 0 beta: Float }
    Pure [50 36 "tfl.log_softmax" LogSoftmax] { (input) -> (output) }
    Pure [11 12 "tfl.l2_normalization" L2Normalization] {
        (input) -> (output)
        0 fused_activation_function: Activation = Activation::None,
    }
    Pure [13 13 "tfl.local_response_normalization" LocalResponseNormalization] {
        (input) -> (output)
        0 radius: Int, 1 bias: Float, 2 alpha: Float, 3 beta: Float,
    }
    Pure [
        40 27 "tfl.mean" Mean, 74 27 "tfl.sum" Sum, 140 27 "tfl.reduce_all" ReduceAll,
        91 27 "tfl.reduce_any" ReduceAny, 82 27 "tfl.reduce_max" ReduceMax,
        89 27 "tfl.reduce_min" ReduceMin, 81 27 "tfl.reduce_prod" ReduceProd,
    ] { (input, axes) -> (output) 0 keep_dims: Bool = false }
    Pure [56 40 "tfl.arg_max" ArgMax, 79 57 "tfl.arg_min" ArgMin] {
        (input, dim) -> (output)
        0 output_type: Element => result_element,
    }
    Pure [128 102 "tfl.cumsum" Cumsum] {
        (input, axis) -> (output)
        0 exclusive: Bool = false, 1 reverse: Bool = false,
    }
    Pure [48 34 "tfl.topk_v2" TopKV2] { (input, k) -> (values, indices) }
    Pure [125 100 "tfl.segment_sum" SegmentSum] { (input, segment_ids) -> (output) }
    Pure [
        154 119 "tfl.unsorted_segment_max" UnsortedSegmentMax,
        157 120 "tfl.unsorted_segment_min" UnsortedSegmentMin,
        153 118 "tfl.unsorted_segment_prod" UnsortedSegmentProd,
        155 121 "tfl.unsorted_segment_sum" UnsortedSegmentSum,
    ] { (input, segment_ids, num_segments) -> (output) }

    // Shapes and new tensors.
    Pure [77 55 "tfl.shape" ShapeOf] { (input) -> (output) 0 out_type: Element => result_element }
    Pure [110 86 "tfl.rank" Rank] { (input) -> (output) }
    Pure [145 0 "tfl.broadcast_args" BroadcastArgs] { (s0, s1) -> (r0) }
    Pure [94 68 "tfl.fill" Fill] { (dims, input) -> (result) }
    Pure [96 73 "tfl.range" Range] { (start, limit, delta) -> (result) }
    Pure [85 61 "tfl.one_hot" OneHot] {
        (indices, depth, on_value, off_value) -> (output)
        0 axis: Int,
    }
    Effectful [
        148 114 "tfl.random_uniform" RandomUniform,
        146 114 "tfl.random_standard_normal" RandomStandardNormal,
    ] { (shape) -> (out) 0 seed: Long = 0, 1 seed2: Long = 0 }
    Effectful [149 114 "tfl.multinomial" Multinomial] {
        (logits, num_samples) -> (out)
        0 seed: Long = 0, 1 seed2: Long = 0,
    }

    // Moving elements.
    Pure [22 17 "tfl.reshape" Reshape] { (input | shape) -> (output) 0 new_shape: Ints = vec![] }
    Pure [43 30 "tfl.squeeze" Squeeze] { (input) -> (output) 0 squeeze_dims: Ints = vec![] }
    Pure [70 52 "tfl.expand_dims" ExpandDims] { (input, dim) -> (output) }
    Pure [130 104 "tfl.broadcast_to" BroadcastTo] { (input, shape) -> (output) }
    Pure [69 51 "tfl.tile" Tile] { (input, multiples) -> (output) }
    Pure [39 26 "tfl.transpose" Transpose] { (input, perm) -> (output) }
    Pure [105 81 "tfl.reverse_v2" ReverseV2] { (input, axis) -> (output) }
    Pure [112 87 "tfl.reverse_sequence" ReverseSequence] {
        (input, seq_lengths) -> (output)
        0 seq_dim: Int, 1 batch_dim: Int = 0,
    }
    Pure [2 10 "tfl.concatenation" Concatenation] {
        (; values) -> (output)
        0 axis: Int, 1 fused_activation_function: Activation = Activation::None,
    }
    Pure [83 59 "tfl.pack" Pack] {
        (; values) -> (output)
        0 values_count: Int => operand_count, 1 axis: Int = 0,
    }
    Pure [88 64 "tfl.unpack" Unpack] {
        (input) -> ([outputs])
        0 num: Int => result_count, 1 axis: Int = 0,
    }
    Pure [49 35 "tfl.split" Split] {
        (split_dim, value) -> ([outputs])
        0 num_splits: Int => result_count,
    }
    Pure [102 79 "tfl.split_v" SplitV] {
        (value, size_splits, split_dim) -> ([outputs])
        0 num_splits: Int => result_count,
    }
    Pure [65 48 "tfl.slice" Slice] { (input, begin, size) -> (output) }
    Pure [45 32 "tfl.strided_slice" StridedSlice] {
        (input, begin, end, strides) -> (output)
        0 begin_mask: Int = 0, 1 end_mask: Int = 0, 2 ellipsis_mask: Int = 0,
        3 new_axis_mask: Int = 0, 4 shrink_axis_mask: Int = 0, 5 offset: Bool = false,
    }
    Pure [151 117 "tfl.dynamic_update_slice" DynamicUpdateSlice] {
        (operand, update, start_indices) -> (output)
    }
    Pure [34 22 "tfl.pad" Pad] { (input, padding) -> (output) }
    Pure [60 43 "tfl.padv2" PadV2] { (input, padding | constant_values) -> (output) }
    Pure [100 77 "tfl.mirror_pad" MirrorPad] { (input, pad) -> (output) 0 mode: MirrorMode }
    Pure [203 18 "tfl.dilate" Dilate] { (input, dilations, padding_value) -> (output) }
    Pure [26 19 "tfl.space_to_depth" SpaceToDepth, 5 94 "tfl.depth_to_space" DepthToSpace] {
        (input) -> (output)
        0 block_size: Int,
    }
    Pure [38 25 "tfl.space_to_batch_nd" SpaceToBatchNd] {
        (input, block_shape, paddings) -> (output)
    }
    Pure [37 24 "tfl.batch_to_space_nd" BatchToSpaceNd] { (input, block_shape, crops) -> (output) }
    Pure [113 88 "tfl.matrix_diag" MatrixDiag] { (diagonal) -> (output) }
    Pure [115 90 "tfl.matrix_set_diag" MatrixSetDiag] { (input, diagonal) -> (result) }

    // Indexing and searching.
    Pure [36 23 "tfl.gather" Gather] {
        (params, indices) -> (output)
        0 axis: Int = 0, 1 batch_dims: Int = 0,
    }
    Pure [107 83 "tfl.gather_nd" GatherNd] { (params, indices) -> (output) }
    Pure [122 97 "tfl.scatter_nd" ScatterNd] { (indices, updates, shape) -> (output) }
    Pure [68 50 "tfl.sparse_to_dense" SparseToDense] {
        (sparse_indices, output_shape, sparse_values, default_value) -> (dense)
        0 validate_indices: Bool = false,
    }
    Pure [7 0 "tfl.embedding_lookup" EmbeddingLookup] { (lookup, value) -> (output) }
    Pure [33 20 "tfl.embedding_lookup_sparse" EmbeddingLookupSparse] {
        (ids, indices, dense_shape, weights, value) -> (output)
        0 combiner: Combiner = Combiner::Sum,
    }
    Pure [29 3 "tfl.concat_embeddings" ConcatEmbeddings] {
        (; inputs) -> (output)
        0 num_channels: Int, 1 num_columns_per_channel: Ints, 2 embedding_dim_per_channel: Ints,
    }
    Pure [10 0 "tfl.hashtable_lookup" HashtableLookup] { (lookup, keys, values) -> (output, hits) }
    Pure [15 4 "tfl.lsh_projection" LshProjection] {
        (hash, input | weight) -> (output)
        0 projection "type": Projection,
    }
    Pure [30 18 "tfl.skip_gram" SkipGram] {
        (input) -> (output)
        0 ngram_size: Int, 1 max_skip_size: Int, 2 include_all_ngrams: Bool = false,
    }
    Pure [109 85 "tfl.where" Where] { (condition) -> (index) }
    Pure [103 80 "tfl.unique" Unique] {
        (input) -> (output, idx)
        0 idx_out_type: Element => result_element,
    }
    Pure [120 95 "tfl.non_max_suppression_v4" NonMaxSuppressionV4] {
        (
            boxes, scores, max_output_size, iou_threshold, score_threshold
        ) -> (selected_indices, valid_outputs)
    }
    Pure [121 96 "tfl.non_max_suppression_v5" NonMaxSuppressionV5] {
        (
            boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma
        ) -> (selected_indices, selected_scores, valid_outputs)
    }

    // Recurrent layers, which update the `tfl.state` operands that they are given.
    Effectful [24 7 "tfl.rnn" Rnn] {
        (input, weights, recurrent_weights, bias, hidden_state) -> (output)
        0 fused_activation_function: Activation = Activation::None,
        1 asymmetric_quantize_inputs: Bool = false,
    }
    Effectful [35 31 "tfl.unidirectional_sequence_rnn" UnidirectionalSequenceRnn] {
        (input, weights, recurrent_weights, bias, hidden_state) -> (output)
        0 time_major: Bool = false, 1 fused_activation_function: Activation = Activation::None,
        2 asymmetric_quantize_inputs: Bool = false,
    }
    Effectful [46 70 "tfl.bidirectional_sequence_rnn" BidirectionalSequenceRnn] {
        (
            input, fw_weights, fw_recurrent_weights, fw_bias, fw_hidden_state, bw_weights,
            bw_recurrent_weights, bw_bias, bw_hidden_state | aux_input, fw_aux_weights,
            bw_aux_weights
        ) -> ([outputs])
        0 time_major: Bool = false, 1 fused_activation_function: Activation = Activation::None,
        2 merge_outputs: Bool = false, 3 asymmetric_quantize_inputs: Bool = false,
    }
    Effectful [27 6 "tfl.svdf" Svdf] {
        (input, feature_weights, time_weights | input_gate_bias, activation_state) -> (output)
        0 rank: Int, 1 fused_activation_function: Activation = Activation::None,
        2 asymmetric_quantize_inputs: Bool = false,
    }
    Effectful [16 14 "tfl.lstm" Lstm] {
        (
            input | input_to_input_weights, input_to_forget_weights, input_to_cell_weights,
            input_to_output_weights, recurrent_to_input_weights, recurrent_to_forget_weights,
            recurrent_to_cell_weights, recurrent_to_output_weights, cell_to_input_weights,
            cell_to_forget_weights, cell_to_output_weights, input_gate_bias, forget_gate_bias,
            cell_bias, output_gate_bias, projection_weights, projection_bias,
            input_activation_state, input_cell_state, input_layer_norm_coefficients,
            forget_layer_norm_coefficients, cell_layer_norm_coefficients,
            output_layer_norm_coefficients
        ) -> ([outputs])
        0 fused_activation_function: Activation = Activation::None, 1 cell_clip: Float = 0.0,
        2 proj_clip: Float = 0.0, 3 kernel_type: LstmKernel = LstmKernel::Full,
        4 asymmetric_quantize_inputs: Bool = false,
    }
    Effectful [44 71 "tfl.unidirectional_sequence_lstm" UnidirectionalSequenceLstm] {
        (
            input | input_to_input_weights, input_to_forget_weights, input_to_cell_weights,
            input_to_output_weights, recurrent_to_input_weights, recurrent_to_forget_weights,
            recurrent_to_cell_weights, recurrent_to_output_weights, cell_to_input_weights,
            cell_to_forget_weights, cell_to_output_weights, input_gate_bias, forget_gate_bias,
            cell_bias, output_gate_bias, projection_weights, projection_bias,
            input_activation_state, input_cell_state, input_layer_norm_coefficients,
            forget_layer_norm_coefficients, cell_layer_norm_coefficients,
            output_layer_norm_coefficients
        ) -> (output)
        0 fused_activation_function: Activation = Activation::None, 1 cell_clip: Float = 0.0,
        2 proj_clip: Float = 0.0, 3 time_major: Bool = false,
        4 asymmetric_quantize_inputs: Bool = false, 5 diagonal_recurrent_tensors: Bool = false,
    }
    Effectful [52 69 "tfl.bidirectional_sequence_lstm" BidirectionalSequenceLstm] {
        (
            input | fw_input_to_input_weights, fw_input_to_forget_weights,
            fw_input_to_cell_weights, fw_input_to_output_weights, fw_recurrent_to_input_weights,
            fw_recurrent_to_forget_weights, fw_recurrent_to_cell_weights,
            fw_recurrent_to_output_weights, fw_cell_to_input_weights, fw_cell_to_forget_weights,
            fw_cell_to_output_weights, fw_input_gate_bias, fw_forget_gate_bias, fw_cell_bias,
            fw_output_gate_bias, fw_projection_weights, fw_projection_bias,
            bw_input_to_input_weights, bw_input_to_forget_weights, bw_input_to_cell_weights,
            bw_input_to_output_weights, bw_recurrent_to_input_weights,
            bw_recurrent_to_forget_weights, bw_recurrent_to_cell_weights,
            bw_recurrent_to_output_weights, bw_cell_to_input_weights, bw_cell_to_forget_weights,
            bw_cell_to_output_weights, bw_input_gate_bias, bw_forget_gate_bias, bw_cell_bias,
            bw_output_gate_bias, bw_projection_weights, bw_projection_bias,
            fw_input_activation_state, fw_input_cell_state, bw_input_activation_state,
            bw_input_cell_state, aux_input, fw_aux_input_to_input_weights,
            fw_aux_input_to_forget_weights, fw_aux_input_to_cell_weights,
            fw_aux_input_to_output_weights, bw_aux_input_to_input_weights,
            bw_aux_input_to_forget_weights, bw_aux_input_to_cell_weights,
            bw_aux_input_to_output_weights
        ) -> ([outputs])
        0 fused_activation_function: Activation = Activation::None, 1 cell_clip: Float = 0.0,
        2 proj_clip: Float = 0.0, 3 merge_outputs: Bool = false, 4 time_major: Bool = true,
        5 asymmetric_quantize_inputs: Bool = false,
    }

    // Control flow and resources.
    Effectful [118 92 "tfl.if" If] {
        (cond; inputs) -> ([results])
        0 then_branch: Subgraph, 1 else_branch: Subgraph,
    }
    Effectful [119 93 "tfl.while" While] {
        (; inputs) -> ([results])
        0 cond: Subgraph, 1 body: Subgraph,
    }
    Effectful [31 16 "tfl.call" Call] { (; inputs) -> ([results]) 0 callee: Subgraph }
    Effectful [129 103 "tfl.call_once" CallOnce] { () 0 session_init_function: Subgraph }
    Effectful [142 111 "tfl.var_handle" VarHandle] {
        () -> (resource_handle)
        0 container: Text = Text::default(), 1 shared_name: Text = Text::default(),
    }
    Effectful [143 112 "tfl.read_variable" ReadVariable] { (resource_id) -> (result) }
    Effectful [144 113 "tfl.assign_variable" AssignVariable] { (resource_id, value) }
    Effectful [136 107 "tfl.hashtable" Hashtable] {
        () -> (out)
        0 table_id: Int, 1 key_dtype: Element = DType::F32.into(),
        2 value_dtype: Element = DType::F32.into(),
    }
    Effectful [137 108 "tfl.hashtable_find" HashtableFind] {
        (hash_table, keys, default_value) -> (out)
    }
    Effectful [138 109 "tfl.hashtable_import" HashtableImport] { (hash_table, keys, values) }
    Effectful [139 110 "tfl.hashtable_size" HashtableSize] { (hash_table) -> (out) }
    Effectful [51 0 "tfl.delegate" Delegate] { (; inputs) -> ([results]) }

    // StableHLO's ops, with their structured attributes flattened and their regions as functions.
    Pure [
        175 0 "tfl.stablehlo_abs" StablehloAbs, 208 0 "tfl.stablehlo_cbrt" StablehloCbrt,
        192 0 "tfl.stablehlo_convert" StablehloConvert,
        177 0 "tfl.stablehlo_cosine" StablehloCosine,
        178 0 "tfl.stablehlo_exponential" StablehloExponential,
        179 0 "tfl.stablehlo_floor" StablehloFloor, 180 0 "tfl.stablehlo_log" StablehloLog,
        162 0 "tfl.stablehlo_logistic" StablehloLogistic,
        182 0 "tfl.stablehlo_negate" StablehloNegate,
        167 0 "tfl.stablehlo_reshape" StablehloReshape,
        186 0 "tfl.stablehlo_rsqrt" StablehloRsqrt, 189 0 "tfl.stablehlo_tanh" StablehloTanh,
    ] { (operand) -> (result) }
    Pure [
        163 0 "tfl.stablehlo_add" StablehloAdd, 176 0 "tfl.stablehlo_and" StablehloAnd,
        164 0 "tfl.stablehlo_divide" StablehloDivide,
        166 0 "tfl.stablehlo_maximum" StablehloMaximum,
        181 0 "tfl.stablehlo_minimum" StablehloMinimum,
        165 0 "tfl.stablehlo_multiply" StablehloMultiply, 183 0 "tfl.stablehlo_or" StablehloOr,
        184 0 "tfl.stablehlo_power" StablehloPower,
        185 0 "tfl.stablehlo_remainder" StablehloRemainder,
        207 22 "tfl.stablehlo_shift_left" StablehloShiftLeft,
        188 0 "tfl.stablehlo_subtract" StablehloSubtract,
    ] { (lhs, rhs) -> (result) }
    Pure [168 0 "tfl.stablehlo_clamp" StablehloClamp] { (min, operand, max) -> (result) }
    Pure [187 0 "tfl.stablehlo_select" StablehloSelect] { (pred, on_true, on_false) -> (result) }
    Pure [191 8 "tfl.stablehlo_compare" StablehloCompare] {
        (lhs, rhs) -> (result)
        0 comparison_direction: Direction, 1 compare_type: Ordering = Ordering::Unset,
    }
    Pure [196 11 "tfl.stablehlo_iota" StablehloIota] { () -> (result) 0 iota_dimension: Long }
    Pure [169 1 "tfl.stablehlo_concatenate" StablehloConcatenate] {
        (; inputs) -> (result)
        0 dimension: Long,
    }
    Pure [170 2 "tfl.stablehlo_broadcast_in_dim" StablehloBroadcastInDim] {
        (operand) -> (result)
        0 broadcast_dimensions: Longs,
    }
    Pure [202 17 "tfl.stablehlo_transpose" StablehloTranspose] {
        (operand) -> (result)
        0 permutation: Longs,
    }
    Pure [172 3 "tfl.stablehlo_slice" StablehloSlice] {
        (operand) -> (result)
        0 start_indices: Longs, 1 limit_indices: Longs, 2 strides: Longs,
    }
    Pure [193 9 "tfl.stablehlo_dynamic_slice" StablehloDynamicSlice] {
        (operand; start_indices) -> (result)
        0 slice_sizes: Longs,
    }
    Pure [194 0 "tfl.stablehlo_dynamic_update_slice" StablehloDynamicUpdateSlice] {
        (operand, update; start_indices) -> (result)
    }
    Pure [195 10 "tfl.stablehlo_pad" StablehloPad] {
        (operand, padding_value) -> (result)
        0 edge_padding_low: Longs, 1 edge_padding_high: Longs, 2 interior_padding: Longs,
    }
    Pure [201 16 "tfl.stablehlo_gather" StablehloGather] {
        (operand, start_indices) -> (result)
        0 offset_dims: Longs, 1 collapsed_slice_dims: Longs, 2 start_index_map: Longs,
        3 index_vector_dim: Long, 4 slice_sizes: Longs, 5 indices_are_sorted: Bool = false,
    }
    Pure [190 7 "tfl.stablehlo_scatter" StablehloScatter] {
        (; operands) -> ([results])
        0 indices_are_sorted: Bool = false, 1 update_window_dims: Longs,
        2 inserted_window_dims: Longs, 3 scatter_dims_to_operand_dims: Longs,
        4 index_vector_dim: Long, 5 unique_indices: Bool = false, 6 update_computation: Subgraph,
    }
    Pure [197 12 "tfl.stablehlo_dot_general" StablehloDotGeneral] {
        (lhs, rhs) -> (result)
        0 lhs_batching_dimensions: Longs, 1 rhs_batching_dimensions: Longs,
        2 lhs_contracting_dimensions: Longs, 3 rhs_contracting_dimensions: Longs,
        4 precision_config: Ints = vec![],
    }
    Pure [171 4 "tfl.stablehlo_convolution" StablehloConvolution] {
        (lhs, rhs) -> (result)
        0 window_strides: Longs, 1 padding: Longs, 2 lhs_dilation: Longs, 3 rhs_dilation: Longs,
        4 window_reversal: Bools, 5 input_batch_dimension: Long, 6 input_feature_dimension: Long,
        7 input_spatial_dimensions: Longs, 8 kernel_input_feature_dimension: Long,
        9 kernel_output_feature_dimension: Long, 10 kernel_spatial_dimensions: Longs,
        11 output_batch_dimension: Long, 12 output_feature_dimension: Long,
        13 output_spatial_dimensions: Longs, 14 feature_group_count: Long,
        15 batch_group_count: Long, 16 precision_config: Ints = vec![],
    }
    Pure [174 6 "tfl.stablehlo_reduce" StablehloReduce] {
        (; operands) -> ([results])
        0 dimensions: Longs, 1 body: Subgraph,
    }
    Pure [198 13 "tfl.stablehlo_reduce_window" StablehloReduceWindow] {
        (; operands) -> ([results])
        0 window_dimensions: Longs, 1 window_strides: Longs, 2 base_dilations: Longs,
        3 window_dilations: Longs, 4 padding: Longs, 5 body: Subgraph,
    }
    Pure [199 14 "tfl.stablehlo_sort" StablehloSort] {
        (; inputs) -> ([results])
        0 dimension: Long, 1 is_stable: Bool = false, 2 comparator: Subgraph,
    }
    Pure [204 19 "tfl.stablehlo_rng_bit_generator" StablehloRngBitGenerator] {
        (initial_state) -> (output_state, output)
        0 rng_algorithm: Generator = Generator::Default,
    }
    Effectful [200 15 "tfl.stablehlo_while" StablehloWhile] {
        (; inputs) -> ([results])
        0 cond: Subgraph, 1 body: Subgraph,
    }
    Effectful [209 23 "tfl.stablehlo_case" StablehloCase] {
        (index; inputs) -> ([results])
        0 branches: Subgraphs,
    }
    Effectful [206 21 "tfl.stablehlo_composite" StablehloComposite] {
        (; inputs) -> ([results])
        0 name: Text, 1 decomposition: Subgraph, 2 composite_attributes: Bytes = Bytes::default(),
        3 composite_attributes_format: Byte = 0, 4 version: Int = 0,
    }
    Effectful [173 5 "tfl.stablehlo_custom_call" StablehloCustomCall] {
        (; inputs) -> ([results])
        0 call_target_name: Text, 1 has_side_effect: Bool = false,
        2 backend_config: Bytes = Bytes::default(), 3 api_version: Int = 0,
        4 called_computations: Subgraphs = Subgraphs::default(),
        5 custom_attributes: Bytes = Bytes::default(),
    }
}

family![Custom, PseudoConst, PseudoQConst, PseudoSparseConst, NoValue, State, Unset];

declare_op! {
    [OpDef::of::<Custom>()]
    /// An op that is not built in. `FlexName` is TensorFlow's op `Name`.
    Effectful "tfl.custom" Custom(inputs: [Any])
        { custom_code: Text, custom_option: Bytes = Bytes::default() } -> [outputs]
}

declare_op! {
    [OpDef { infer: constant_type::<PseudoConst>, ..OpDef::of::<PseudoConst>() }]
    /// A constant.
    Constant "tfl.pseudo_const" PseudoConst() { value: Elements } -> output
}

declare_op! {
    [OpDef { infer: constant_type::<PseudoQConst>, ..OpDef::of::<PseudoQConst>() }]
    /// A constant with a quantized type; `value` holds the stored integers.
    Constant "tfl.pseudo_qconst" PseudoQConst() { value: Elements } -> output
}

declare_op! {
    [OpDef::of::<PseudoSparseConst>()]
    /// A constant of which only some blocks are stored. `s_param` says which, as the file does.
    Pure "tfl.pseudo_sparse_const" PseudoSparseConst()
        { compressed_data: Elements, s_param: Attributes } -> output
}

declare_op! {
    [OpDef::of::<NoValue>()]
    /// Stands for an operand that is left out.
    Pure "tfl.no_value" NoValue() -> none_val
}

declare_op! {
    [OpDef::of::<State>()]
    /// A variable tensor. It starts as zeros, and keeps what recurrent ops write to it.
    Effectful "tfl.state" State() -> output
}

declare_op! {
    [OpDef::of::<Unset>()]
    /// A tensor that has no data in the file, and that no op writes.
    Pure "tfl.unset" Unset() -> output
}

fn constant_type<T: Signature>(op: &OpView) -> Result<Types> {
    T::from_view(op)?;
    let value: Elements = op.attributes.require("value")?;
    let ty = op.declared.first().unwrap_or(value.ty());
    let fits = ty.storage() == value.ty().storage() && ty.shape() == value.ty().shape();
    ensure!(fits, "holds a {}, but its result is declared as {ty}", value.ty());
    Ok([ty.clone()].into())
}
