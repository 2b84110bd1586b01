//! `Model::convert`.

use tenfold::{
    Calibration, Conversion, DType, ErrorKind, Model, Quantization, QuantizationMode, Ranges,
    Target, Tensor,
};

/// Two signatures, whose inputs differ in length and in size.
const SCALED: &str = r#"
func.func @small(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = "tf.Mul"(%x, %x) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
func.func @large(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = "tf.AddV2"(%x, %x) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}"#;

fn ramps(reach: f32) -> Calibration {
    Calibration::calls([3, 40].map(|length| {
        let values = (1..=length).map(|at| at as f32 * reach / length as f32);
        [("arg0", Tensor::from_vec(&[length], values.collect()).unwrap())]
    }))
}

fn int8() -> Quantization {
    Quantization::new(QuantizationMode::Int8).ranges(Ranges::MinMax)
}

#[test]
fn each_signature_is_calibrated_on_its_own_data() {
    let quantization = int8()
        .input_type(DType::I8)
        .calibration(ramps(2.55).signature("small"))
        .calibration(ramps(255.0).signature("large"));
    let conversion = Conversion::to(Target::TfLite).all_signatures(true).quantize(quantization);
    let converted = Model::from_bytes(SCALED).unwrap().convert(&conversion).unwrap();
    let errors = &converted.quantization().unwrap().errors;
    assert!(errors.len() == 2 && errors.iter().all(|it| it.error < 0.01), "{errors:?}");
    let model = Model::from_bytes(converted.to_vec()).unwrap();
    for (name, scale) in [("small", 0.01), ("large", 1.0)] {
        let found = model.signature(name).unwrap().inputs()[0].quantization().unwrap();
        assert!((found.0 / scale - 1.0).abs() < 1e-6 && found.1 == -128, "{name}: {found:?}");
    }
}

#[test]
fn wrong_choices_are_the_callers_fault() {
    let model = Model::from_bytes(SCALED).unwrap();
    let lite = || Conversion::to(Target::TfLite).all_signatures(true);
    for (conversion, part) in [
        (lite().composites(true), "for StableHLO only"),
        (lite().target_version("1.0.0"), "bytecode only"),
        (lite().quantize(int8().input_type(DType::I32)), "but not int32"),
        (lite().quantize(int8().ranges(Ranges::Percentile(f64::NAN))), "above 50"),
        (lite().quantize(int8().calibration(ramps(1.0).signature("smal"))), "named 'smal'"),
        (lite().quantize(int8().calibration(ramps(1.0).signature("small"))), "'large' has neither"),
        (lite().quantize(int8().calibration(ramps(f32::NAN).named("ramps"))), "ramps, call 1"),
    ] {
        let error = model.convert(&conversion).unwrap_err();
        assert!(error.kind() == ErrorKind::Input && error.to_string().contains(part), "{error}");
    }
}
