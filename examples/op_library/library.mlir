// Definitions of ops that TensorFlow does not have. See docs/op-composition.md.

// x * sigmoid(beta * x)
tfr.func @tf__my_swish(%x: !tfr.tensor, %beta: f32 {tfr.name = "beta", tfr.default = 1.0 : f32})
    -> !tfr.tensor {
  %b = "tfr.constant_tensor"(%beta) : (f32) -> !tfr.tensor
  %scaled = tfr.call @tf__mul(%b, %x) : (!tfr.tensor, !tfr.tensor) -> !tfr.tensor
  %gate = tfr.call @tf__sigmoid(%scaled) : (!tfr.tensor) -> !tfr.tensor
  %y = tfr.call @tf__mul(%x, %gate) : (!tfr.tensor, !tfr.tensor) -> !tfr.tensor
  tfr.return %y : !tfr.tensor
}

// The sum or the product of any number of tensors.
tfr.func @tf__my_fold(%values: !tfr.tensor_list, %mode: !tfr.attr {tfr.name = "mode"})
    -> !tfr.tensor {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %count = tfr.get_length %values -> index
  %sum = tfr.constant "sum" -> !tfr.attr
  %adds = tfr.equal %mode, %sum -> i1
  %first = tfr.get_element %values[%zero] : (!tfr.tensor_list, index) -> !tfr.tensor
  %all = scf.for %i = %one to %count step %one iter_args(%total = %first) -> (!tfr.tensor) {
    %x = tfr.get_element %values[%i] : (!tfr.tensor_list, index) -> !tfr.tensor
    %next = scf.if %adds -> (!tfr.tensor) {
      %y = tfr.call @tf__add_v2(%total, %x) : (!tfr.tensor, !tfr.tensor) -> !tfr.tensor
      scf.yield %y : !tfr.tensor
    } else {
      %y = tfr.call @tf__mul(%total, %x) : (!tfr.tensor, !tfr.tensor) -> !tfr.tensor
      scf.yield %y : !tfr.tensor
    }
    scf.yield %next : !tfr.tensor
  }
  tfr.return %all : !tfr.tensor
}

// The mean of the last axis, and equal parts of that axis.
tfr.func @tf__my_mean_and_parts(%x: !tfr.tensor, %parts: i64 {tfr.name = "parts"})
    -> (!tfr.tensor, !tfr.tensor_list) {
  %last = arith.constant -1 : i32
  %axis = "tfr.constant_tensor"(%last) : (i32) -> !tfr.tensor
  %mean = tfr.call @tf__mean(%x, %axis) {keep_dims = true}
      : (!tfr.tensor, !tfr.tensor) -> !tfr.tensor
  %list = tfr.call @tf__split(%axis, %x, %parts)
      : (!tfr.tensor, !tfr.tensor, i64) -> !tfr.tensor_list
  tfr.return %mean, %list : !tfr.tensor, !tfr.tensor_list
}
