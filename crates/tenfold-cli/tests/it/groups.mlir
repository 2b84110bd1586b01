// As TensorFlow prints them: ParseExampleV2 has segment sizes in place of its type attributes, and
// SparseCrossV2, which its dialect lacks, has only the attributes of its node.
func.func @main(%records: tensor<?x!tf_type.string>) -> tensor<?x!tf_type.string> {
  %none = "tf.Const"() {value = dense<> : tensor<0x!tf_type.string>} : () -> tensor<0x!tf_type.string>
  %sparse = "tf.Const"() {value = dense<"history"> : tensor<1x!tf_type.string>} : () -> tensor<1x!tf_type.string>
  %dense = "tf.Const"() {value = dense<"user"> : tensor<1x!tf_type.string>} : () -> tensor<1x!tf_type.string>
  %joint = "tf.Const"() {value = dense<"_X_"> : tensor<!tf_type.string>} : () -> tensor<!tf_type.string>
  %parsed:4 = "tf.ParseExampleV2"(%records, %none, %sparse, %dense, %none, %none) {dense_shapes = [#tf_type.shape<1>], num_sparse = 1 : i64, resultSegmentSizes = array<i32: 1, 1, 1, 1, 0, 0>} : (tensor<?x!tf_type.string>, tensor<0x!tf_type.string>, tensor<1x!tf_type.string>, tensor<1x!tf_type.string>, tensor<0x!tf_type.string>, tensor<0x!tf_type.string>) -> (tensor<?x2xi64>, tensor<?xi64>, tensor<2xi64>, tensor<?x1x!tf_type.string>)
  %crossed:3 = "tf.SparseCrossV2"(%parsed#0, %parsed#1, %parsed#2, %parsed#3, %parsed#3, %joint) {N = 1 : i64, dense_types = [!tf_type.string, !tf_type.string], sparse_types = [i64]} : (tensor<?x2xi64>, tensor<?xi64>, tensor<2xi64>, tensor<?x1x!tf_type.string>, tensor<?x1x!tf_type.string>, tensor<!tf_type.string>) -> (tensor<?x2xi64>, tensor<?x!tf_type.string>, tensor<2xi64>)
  return %crossed#1 : tensor<?x!tf_type.string>
}
