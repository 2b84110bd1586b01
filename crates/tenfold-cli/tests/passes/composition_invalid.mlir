// flags: --split-input-file --verify-diagnostics

module {
  // expected-error @+1 {{needs a 'tfr.name' for argument #1}}
  tfr.func @f(!tfr.tensor, i32) -> !tfr.tensor
}

// -----

module {
  // expected-error @+1 {{before its attributes}}
  tfr.func @f(i32 {tfr.name = "a"}, !tfr.tensor) -> !tfr.tensor
}

// -----

module {
  // expected-error @+1 {{to be a !tfr.tensor}}
  tfr.func @f(tensor<f32>) -> !tfr.tensor
}

// -----

module {
  // expected-error @+1 {{can return only tensors and lists}}
  tfr.func @f(!tfr.tensor) -> i32
}

// -----

module {
  // expected-error @+1 {{uses 'N' in a type}}
  tfr.func @f(!tfr.tensor_list<[N, T]>) -> !tfr.tensor attributes {T}
}

// -----

module {
  // expected-error @+1 {{needs operand #0 to be}}
  func.func @f(%x: tensor<f32>) { tfr.call @g(%x) : (tensor<f32>) -> () return }
}

// -----

module {
  // expected-error @+1 {{cannot make a tensor<f32> of a i32}}
  func.func @f(%x: i32) { %y = "tfr.constant_tensor"(%x) : (i32) -> tensor<f32> return }
}

// -----

module {
  // expected-error @+1 {{needs a result of known sizes}}
  func.func @f(%x: vector<1xi32>) { %y = "tfr.constant_tensor"(%x) : (vector<1xi32>) -> tensor<?xi32> return }
}

// -----

module {
  // expected-error @+1 {{but its function declares}}
  tfr.func @f(%x: !tfr.tensor_list) -> !tfr.tensor { tfr.return %x : !tfr.tensor_list }
}

// -----

module {
  // expected-error @+1 {{but yields}}
  tfr.func @f(%p: i1 {tfr.name = "p"}) { %y = scf.if %p -> (!tfr.tensor) {} tfr.return }
}
