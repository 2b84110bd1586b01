use std::fs;

use tenfold_hlo::passes::{refine_arguments, refine_shapes};
use tenfold_hlo::{Build, inline_function};
use tenfold_ir::{Builder, DType, Dim, Module, Result, Scalar, Tensor, Type, Values, func, verify};

use super::{in_crate, interpret, is_static, parse, run, specialized};

const CALLS_AND_LOOPS: &str = r#"
func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
  %m = stablehlo.get_dimension_size %y, dim = 0 : (tensor<?xf32>) -> tensor<i32>
  %a = call @count(%n, %x) : (tensor<i32>, tensor<?xf32>) -> tensor<?xf32>
  %b = call @count(%m, %y) : (tensor<i32>, tensor<?xf32>) -> tensor<?xf32>
  %c = stablehlo.composite "demo.negate" %b {decomposition = @negate} : (tensor<?xf32>) -> tensor<?xf32>
  return %a, %c : tensor<?xf32>, tensor<?xf32>
}
func.func private @negate(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = stablehlo.negate %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
func.func private @count(%n: tensor<i32>, %x: tensor<?xf32>) -> tensor<?xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %r:3 = stablehlo.while(%i = %zero, %size = %n, %sum = %x) : tensor<i32>, tensor<i32>, tensor<?xf32>
  cond {
    %more = stablehlo.compare LT, %i, %size : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    %shape = stablehlo.reshape %size : (tensor<i32>) -> tensor<1xi32>
    %ramp = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>
    %total = stablehlo.add %sum, %ramp : tensor<?xf32>
    stablehlo.return %next, %size, %total : tensor<i32>, tensor<i32>, tensor<?xf32>
  }
  return %r#2 : tensor<?xf32>
}"#;

fn inputs() -> [Tensor; 2] {
    [Tensor::vector(vec![1.0_f32; 2]), Tensor::vector(vec![0.0_f32; 3])]
}

fn expected() -> [Tensor; 2] {
    [Tensor::vector(vec![1.0_f32, 3.0]), Tensor::vector(vec![-0.0_f32, -3.0, -6.0])]
}

#[test]
fn specializing_leaves_one_static_function() {
    let module = specialized(&parse(CALLS_AND_LOOPS), &inputs()).unwrap();
    assert!(is_static(&module) && func::all(&module).count() == 1, "{module}");
    assert_eq!(interpret(&module, &inputs()).unwrap(), expected());
}

#[test]
fn refining_copies_a_function_for_each_shape() {
    let mut module = parse(CALLS_AND_LOOPS);
    refine_arguments(&mut module, &inputs().each_ref().map(Type::of)).unwrap();
    verify(&module).unwrap();
    assert_eq!(interpret(&module, &inputs()).unwrap(), expected());
    refine_shapes(&mut module).unwrap();
    verify(&module).unwrap();
    assert!(is_static(&module) && module.to_string().contains("demo.negate"), "{module}");
    let names: Vec<&str> = func::all(&module).map(|function| function.name(&module)).collect();
    assert_eq!(names, ["main", "negate", "count", "count_1"]);
    assert_eq!(interpret(&module, &inputs()).unwrap(), expected());
}

#[test]
fn a_loop_whose_state_grows_stays_dynamic() {
    let module = parse(
        "func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
          %r = stablehlo.while(%s = %x) : tensor<?xf32>
          cond {
            %n = stablehlo.get_dimension_size %s, dim = 0 : (tensor<?xf32>) -> tensor<i32>
            %limit = stablehlo.constant dense<5> : tensor<i32>
            %more = stablehlo.compare LT, %n, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
            stablehlo.return %more : tensor<i1>
          } do {
            %t = stablehlo.concatenate %s, %s, dim = 0 : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
            stablehlo.return %t : tensor<?xf32>
          }
          return %r : tensor<?xf32>
        }",
    );
    assert_eq!(run(&module, &inputs()[..1]).unwrap(), [Tensor::vector(vec![1.0_f32; 8])]);
}

#[test]
fn wrong_arguments_and_endless_recursion_are_errors() {
    let error = run(&parse(CALLS_AND_LOOPS), &[Tensor::scalar(1_i32), Tensor::scalar(1_i32)]);
    let message = "argument 0 of @main must be a tensor<?xf32>, but is a tensor<i32>";
    assert_eq!(error.unwrap_err().message, message);
    let endless = parse("func.func @main() { call @main() : () -> ()\n return }");
    assert!(run(&endless, &[]).unwrap_err().message.contains("more than 256 deep"));
}

/// The public programs take their dimension variables as arguments, but do not say which size is
/// which formula of them.
fn bind(module: &Module, variable: usize, size: usize) -> Result<(Module, Vec<Tensor>)> {
    let main = func::find(module, "main").unwrap();
    let types = main.argument_types(module);
    let variables = types.iter().take_while(|&ty| *ty == Type::ranked(&[], DType::I64)).count();
    let mut inputs = vec![Tensor::scalar(variable as i64); variables];
    for ty in &types[variables..] {
        let known = |dim: &Dim| dim.get().unwrap_or(size);
        let dims: Vec<usize> = ty.shape().dims().unwrap().iter().map(known).collect();
        inputs.push(Tensor::from_fn(ty.dtype().unwrap(), &dims, |at| Scalar::from(at % 3))?);
    }
    let b = Builder::new(Module::new());
    func::build(&b, "main", &Vec::from_iter(inputs.iter().map(Type::of)), |arguments| {
        let mut arguments = Values::from(arguments);
        arguments[..variables].fill(b.scalar(DType::I64, variable).finish()?);
        inline_function(&b, module, main, &arguments)
    })?;
    Ok((b.finish()?, inputs))
}

#[test]
fn the_public_polymorphic_programs_refine() {
    let Ok(files) = fs::read_dir(in_crate("../../../shared/stablehlo/testdata/dynamic")) else {
        return println!("skipped: ../shared/stablehlo is not there");
    };
    let mut failures = Vec::new();
    for path in files.map(|file| file.unwrap().path()) {
        let module = parse(&fs::read_to_string(&path).unwrap());
        let bound = [6, 7, 9].iter().fold(bind(&module, 3, 3), |bound, &size| {
            bound.or_else(|error| bind(&module, 3, size).map_err(|_| error))
        });
        let checked = bound.and_then(|(refined, inputs)| {
            verify(&refined)?;
            Ok(is_static(&refined) && interpret(&refined, &inputs)? == interpret(&module, &inputs)?)
        });
        if checked != Ok(true) {
            failures.push(format!("{}: {checked:?}", path.display()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
