// flags: --split-input-file --tf-functionalize-control-flow --tf-executor-to-functional-conversion

// A branch inside a loop, which also reads a value from outside.
func.func @nested(%x: tensor<i32>, %limit: tensor<i32>, %p: tensor<i1>) -> tensor<i32> {
  %result = tf_executor.graph {
    %back:3 = tf_executor.NextIteration.Source : tensor<i32>
    %first:2 = tf_executor.Enter %x frame "loop" : tensor<i32>
    %end:2 = tf_executor.Enter %limit frame "loop" constant : tensor<i32>
    %flag:2 = tf_executor.Enter %p frame "loop" constant : tensor<i1>
    %now:3 = tf_executor.Merge %first#0, %back#0 : tensor<i32>
    %less:2 = tf_executor.island wraps "tf.Less"(%now#0, %end#0) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %test:2 = tf_executor.LoopCond %less#0 : tensor<i1>
    %step:3 = tf_executor.Switch %now#0, %test#0 : tensor<i32>
    %side:3 = tf_executor.Switch %step#1, %flag#0 : tensor<i32>
    %square:2 = tf_executor.island wraps "tf.Square"(%side#1) : (tensor<i32>) -> tensor<i32>
    %twice:2 = tf_executor.island wraps "tf.AddV2"(%side#0, %side#0) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %next:3 = tf_executor.Merge %twice#0, %square#0 : tensor<i32>
    tf_executor.NextIteration.Sink[%back#1] %next#0 : tensor<i32>
    %last:2 = tf_executor.Exit %step#0 : tensor<i32>
    tf_executor.fetch %last#0 : tensor<i32>
  }
  return %result : tensor<i32>
}

// -----

// The second result of a merge tells which input was live.
func.func @three_ways(%x: tensor<f32>, %i: tensor<i32>) -> (tensor<f32>, tensor<i32>) {
  %result:2 = tf_executor.graph {
    %way:4 = tf_executor._SwitchN %x, %i of 3 : tensor<f32>
    %neg:2 = tf_executor.island wraps "tf.Neg"(%way#1) : (tensor<f32>) -> tensor<f32>
    %one:3 = tf_executor.Merge %way#2, %neg#0, %way#0 : (tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<i32>, !tf_executor.control)
    tf_executor.fetch %one#0, %one#1 : tensor<f32>, tensor<i32>
  }
  return %result#0, %result#1 : tensor<f32>, tensor<i32>
}

// -----

// A later branch reads a value of an earlier one, as a gradient does.
func.func @gradient(%x: tensor<f32>, %p: tensor<i1>) -> tensor<f32> {
  %result = tf_executor.graph {
    %in:3 = tf_executor.Switch %x, %p : tensor<f32>
    %exp:2 = tf_executor.island wraps "tf.Exp"(%in#1) : (tensor<f32>) -> tensor<f32>
    %y:3 = tf_executor.Merge %in#0, %exp#0 : tensor<f32>
    %again:3 = tf_executor.Switch %y#0, %p : tensor<f32>
    %mul:2 = tf_executor.island wraps "tf.Mul"(%again#1, %exp#0) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %z:3 = tf_executor.Merge %again#0, %mul#0 : tensor<f32>
    tf_executor.fetch %z#0 : tensor<f32>
  }
  return %result : tensor<f32>
}
