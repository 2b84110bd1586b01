// flags: --tf-executor-shape-inference

// The loop doubles the rows, so only the number of columns holds for every iteration.
func.func @f(%x: tensor<1x3xf32>, %p: tensor<i1>) -> tensor<*xf32> {
  %result = tf_executor.graph {
    %back:3 = tf_executor.NextIteration.Source : tensor<*xf32>
    %first:2 = tf_executor.Enter %x frame "loop" : (tensor<1x3xf32>) -> (tensor<*xf32>, !tf_executor.control)
    %flag:2 = tf_executor.Enter %p frame "loop" constant : tensor<i1>
    %now:3 = tf_executor.Merge %first#0, %back#0 : tensor<*xf32>
    %test:2 = tf_executor.LoopCond %flag#0 : tensor<i1>
    %step:3 = tf_executor.Switch %now#0, %test#0 : tensor<*xf32>
    %axis:2 = tf_executor.island(%now#2) wraps "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
    %next:2 = tf_executor.island wraps "tf.ConcatV2"(%step#1, %step#1, %axis#0) : (tensor<*xf32>, tensor<*xf32>, tensor<i32>) -> tensor<*xf32>
    tf_executor.NextIteration.Sink[%back#1] %next#0 : tensor<*xf32>
    %last:2 = tf_executor.Exit %step#0 : tensor<*xf32>
    tf_executor.fetch %last#0 : tensor<*xf32>
  }
  return %result : tensor<*xf32>
}
