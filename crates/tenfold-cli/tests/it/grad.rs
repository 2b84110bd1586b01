//! `tenfold grad`.

use serde_json::json;

use crate::program::{DIGITS, FIXTURES, Folder, fails, outputs, stdout, tenfold};

const CUBE: &str = "func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %square = stablehlo.multiply %x, %x : tensor<?xf32>
  %cube = stablehlo.multiply %square, %x : tensor<?xf32>
  return %cube : tensor<?xf32>
}";

#[test]
fn the_result_is_an_ordinary_model() {
    let folder = Folder::new();
    let gradient = folder.path("gradient");
    let flags = ["--of", "probabilities", "--wrt", "image", "--all-variables", "-o", &gradient];
    stdout(tenfold(&["grad", DIGITS]).args(flags));
    let report = stdout(&mut tenfold(&["inspect", &gradient]));
    assert_eq!(report.matches(" grad_").count(), 7, "{report}");
    assert!(report.contains("grad_image"), "{report}");
    for name in ["gradient.pb", "gradient.mlir"] {
        let shape = ["--shape", "image=1x28x28x1"];
        stdout(
            tenfold(&["convert", &gradient, "-o", &folder.path(name)])
                .args(&shape[..2 * usize::from(name.ends_with("mlir"))]),
        );
    }
}

#[test]
fn stablehlo_has_gradients_of_gradients_in_either_format() {
    let folder = Folder::new();
    let (cube, inputs) =
        (folder.file("cube.mlir", CUBE), folder.file("x.json", r#"{"arg0": [1, 2]}"#));
    let [first, second] = ["first", "second"].map(|name| folder.path(name));
    fails(
        &mut tenfold(&["grad", &cube, "--wrt", "arg0", "-o", &first]),
        1,
        &["known sizes", "--shape"],
    );
    for suffix in [".mlir", ""] {
        let (first, second) = (format!("{first}{suffix}"), format!("{second}{suffix}"));
        stdout(&mut tenfold(&["grad", &cube, "--wrt", "arg0", "--shape", "arg0=2", "-o", &first]));
        stdout(&mut tenfold(&["grad", &first, "--wrt", "arg0", "-o", &second]));
        for (model, expected) in [(first, [3.0, 12.0]), (second, [6.0, 12.0])] {
            let found = outputs(&mut tenfold(&["run", &model, "--inputs", &inputs]));
            assert_eq!(found, json!({ "grad_arg0": expected }));
        }
    }
}

#[test]
fn mistakes_are_explained_and_write_nothing() {
    let (folder, custom) = (Folder::new(), format!("{FIXTURES}/custom_gradients"));
    let out = folder.path("gradient");
    for (model, flags, message) in [
        (DIGITS, "--of digit --wrt image", "the output 'digit' is a tensor<?xi64>"),
        (DIGITS, "--wrt image", "one of the outputs must be named"),
        (DIGITS, "--of probabilities --wrt imag", "did you mean 'image'"),
        (DIGITS, "--of probability --wrt image", "did you mean 'probabilities'"),
        (DIGITS, "--wrt image --signature train", "no signature named 'train'"),
        (&custom, "--of embedded --wrt x", "no gradient reaches 'x'"),
    ] {
        fails(tenfold(&["grad", model, "-o", &out]).args(flags.split(' ')), 1, &[message]);
    }
    fails(
        &mut tenfold(&["grad", DIGITS, "--wrt", "image", "-o", "x.tflite"]),
        2,
        &["tenfold convert"],
    );
    assert!(!std::path::Path::new(&out).exists());
}

#[test]
fn a_lite_file_keeps_its_sizes_unless_it_quantizes_as_it_runs() {
    let folder = Folder::new();
    let (file, gradient) = (folder.path("digits.tflite"), folder.path("gradient"));
    let grad =
        || tenfold(&["grad", &file, "--of", "probabilities", "--wrt", "image", "-o", &gradient]);
    let convert = || tenfold(&["convert", DIGITS, "-o", &file, "--no-check"]);
    stdout(&mut convert());
    stdout(&mut grad());
    let report = stdout(&mut tenfold(&["inspect", &gradient]));
    assert!(report.contains("28, 28, 1]"), "{report}");

    folder.file("gradient/variables/best.ckpt", "mine");
    fails(&mut grad(), 1, &["would remove variables"]);
    fails(convert().args(["--quantize", "dynamic", "--report", &file]), 2, &["--report"]);
    stdout(convert().args(["--quantize", "dynamic"]));
    fails(&mut grad(), 1, &["has quantized weights"]);
}
