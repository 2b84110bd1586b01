// flags: --split-input-file --verify-diagnostics --tf-functionalize-control-flow

func.func @two_predicates(%x: tensor<f32>, %p: tensor<i1>, %q: tensor<i1>) -> tensor<f32> {
  %result = tf_executor.graph {
    %a:3 = tf_executor.Switch %x, %p : tensor<f32>
    %b:3 = tf_executor.Switch %x, %q : tensor<f32>
    // expected-error @+1 {{must merge one value from each branch of one predicate}}
    %y:3 = tf_executor.Merge %a#0, %b#1 : tensor<f32>
    tf_executor.fetch %y#0 : tensor<f32>
  }
  return %result : tensor<f32>
}

// -----

func.func @unmerged(%x: tensor<f32>, %p: tensor<i1>) -> tensor<f32> {
  %result = tf_executor.graph {
    // expected-error @+1 {{is fetched, but lies in a branch or a loop}}
    %a:3 = tf_executor.Switch %x, %p : tensor<f32>
    tf_executor.fetch %a#0 : tensor<f32>
  }
  return %result : tensor<f32>
}

// -----

func.func @no_loop(%x: tensor<f32>) -> tensor<f32> {
  %result = tf_executor.graph {
    // expected-error @+1 {{must follow a loop's Switch}}
    %a:2 = tf_executor.Exit %x : tensor<f32>
    tf_executor.fetch %a#0 : tensor<f32>
  }
  return %result : tensor<f32>
}
