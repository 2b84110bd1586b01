//! Versions that come and go, and configs that change.

use std::fs;

use serde_json::json;

use crate::client::{Client, Folder, eventually, scaling, start, try_start};

fn write_config(folder: &Folder, models: &[(&str, &str)]) -> String {
    let entry = |(name, more): &(&str, &str)| {
        format!("config {{ name: '{name}' base_path: '{}' {more} }}\n", folder.path(name))
    };
    let entries: String = models.iter().map(entry).collect();
    folder.write("models.config", format!("model_config_list {{\n{entries}}}"))
}

fn await_factor(server: &Client, target: &str, factor: i64) {
    eventually(&format!("{target} is {factor}"), || server.factor(target) == Some(factor));
}

#[test]
fn swaps_lose_no_request_and_never_go_back() {
    let folder = Folder::new();
    folder.add_version("m", 1);
    let server = start(&["--model_base_path", &folder.path("m")]);
    std::thread::scope(|scope| {
        let swaps = scope.spawn(|| {
            for number in 2..=10 {
                if number % 3 == 0 {
                    folder.write(&format!("m/{number}/model.mlir"), &scaling(number)[..90]);
                    let state = format!("{number} END DATA_LOSS");
                    eventually("it fails", || server.states("m").first() == Some(&state));
                } else {
                    folder.add_version("m", number);
                    await_factor(&server, "m", number);
                }
            }
        });
        let mut last = 1;
        while !swaps.is_finished() {
            let factor = server.factor("m").expect("an answer");
            assert!(factor >= last && factor % 3 != 0);
            last = factor;
        }
    });
    let expected = ["10 AVAILABLE OK", "9 END DATA_LOSS", "8 END OK"];
    eventually("the old one is freed", || server.states("m")[..3] == expected);
    fs::remove_dir_all(folder.path("m/10")).unwrap();
    await_factor(&server, "m", 8);
}

#[test]
fn a_half_copied_version_waits_until_it_is_whole() {
    let folder = Folder::new();
    folder.add_saved_model("m/1");
    folder.add_saved_model("m/0002");
    let weights =
        |version| folder.path(&format!("m/{version}/variables/variables.data-00000-of-00001"));
    let whole = fs::read(weights("1")).unwrap();
    fs::write(weights("0002"), &whole[..5]).unwrap();
    let server = start(&["--model_base_path", &folder.path("m")]);
    server.await_states("m", &["2 END DATA_LOSS", "1 AVAILABLE OK"]);
    let message = server.get("/v1/models/m/versions/2").text().1;
    assert!(message.contains("m/0002/variables/variables."), "{message}");

    fs::write(weights("1"), "").unwrap();
    server.await_states("m", &["2 END DATA_LOSS", "1 AVAILABLE DATA_LOSS"]);
    assert_eq!(server.call("", json!([2])).ok()["outputs"], json!([3.0]));

    let spin = server.block();
    fs::write(weights("0002"), &whole).unwrap();
    server.await_states("m", &["2 AVAILABLE OK", "1 UNLOADING OK"]);
    drop(spin);
    server.await_states("m", &["2 AVAILABLE OK", "1 END OK"]);
}

#[test]
fn no_kind_of_damage_replaces_a_good_version() {
    let folder = Folder::new();
    folder.add_saved_model("m/1");
    let server = start(&["--model_base_path", &folder.path("m"), "--enable_model_warmup=false"]);
    server.await_states("m", &["1 AVAILABLE OK"]);
    let read = |file: &str| fs::read(folder.path(&format!("m/1/{file}"))).unwrap();
    let (graph, index) = ("saved_model.pb", "variables/variables.index");
    let data = "variables/variables.data-00000-of-00001";
    // Only the signature `shifted` reads this value.
    let mut flipped = read(data);
    let shift = flipped.windows(4).position(|bytes| bytes == 1234.5_f32.to_le_bytes()).unwrap();
    flipped[shift] ^= 1;
    let damaged = [
        vec![(graph, read(graph)), (index, read(index)), (data, flipped)],
        vec![(graph, read(graph))],
        vec![(graph, read(graph)), (data, read(data))],
        vec![(graph, vec![]), (index, read(index)), (data, read(data))],
        vec![(index, read(index)), (data, read(data))],
        vec![("model.mlir", vec![])],
        vec![("model.mlir", b"module {}".into())],
        vec![("model.tflite", vec![])],
    ];
    for (number, files) in (2..).zip(damaged) {
        for (name, bytes) in files {
            folder.write(&format!("staged/{name}"), bytes);
        }
        fs::rename(folder.path("staged"), folder.path(&format!("m/{number}"))).unwrap();
        let state = || server.states(&format!("m/versions/{number}")).concat();
        eventually("it is tried", || !state().is_empty() && !state().contains("LOADING"));
        assert!(state().contains("END") && !state().ends_with("OK"), "{}", state());
        assert_eq!(server.call("shifted", json!([0])).ok()["outputs"], json!([1234.5]));
    }
}

#[test]
fn warm_up_records_run_first_and_must_pass() {
    let folder = Folder::new();
    folder.add_saved_model("m/1");
    let base = ["--model_base_path", &folder.path("m")];
    let calls = |flag| start(&[&base[..], &[flag]].concat()).call("count", json!([-1])).ok();
    assert_eq!(calls("--num_request_iterations_for_warmup=3")["outputs"], json!([3.0]));
    assert_eq!(calls("--enable_model_warmup=false")["outputs"], json!([0.0]));
    folder.write("m/1/assets.extra/tf_serving_warmup_requests", "no records at all");
    let server = start(&base);
    server.await_states("m", &["1 END INVALID_ARGUMENT"]);
    assert!(server.get("/v1/models/m").text().1.contains("warmup_requests, record 1"));
    assert_eq!(server.get("/readyz").text().0, 503);
}

#[test]
fn policies_and_labels_choose_versions() {
    let folder = Folder::new();
    (1..=3).for_each(|number| folder.add_version("m", number));
    let configure = |more: &str| write_config(&folder, &[("m", more)]);
    let label = |number| format!("version_labels {{ key: 'stable' value: {number} }}");
    let file = configure("model_type: TENSORFLOW model_version_policy { all {} }");
    let server = start(&["--model_config_file", &file]);
    server.await_states("m", &["3 AVAILABLE OK", "2 AVAILABLE OK", "1 AVAILABLE OK"]);
    assert_eq!((server.factor("m"), server.factor("m/versions/1")), (Some(3), Some(1)));

    configure("model_version_policy { latest { num_versions: 2 } } logging_config { any {} }");
    server.await_states("m", &["3 AVAILABLE OK", "2 AVAILABLE OK", "1 END OK"]);

    configure(&format!("model_version_policy {{ specific {{ versions: 1 }} }} {}", label(2)));
    server.await_states("m", &["3 END OK", "2 AVAILABLE OK", "1 AVAILABLE OK"]);
    assert_eq!((server.factor("m"), server.factor("m/labels/stable")), (Some(1), Some(2)));

    configure(&label(4));
    server.await_states("m", &["3 AVAILABLE NOT_FOUND", "2 AVAILABLE NOT_FOUND", "1 END OK"]);
    assert_eq!((server.factor("m"), server.factor("m/labels/stable")), (Some(3), Some(2)));
    folder.add_version("m", 4);
    await_factor(&server, "m/labels/stable", 4);
    folder.add_version("m", 5);
    await_factor(&server, "m", 5);
    assert_eq!(server.states("m/labels/stable"), ["4 AVAILABLE OK"]);
}

#[test]
fn the_last_good_config_and_version_go_on_serving() {
    let folder = Folder::new();
    folder.add_version("a", 1);
    let server = start(&["--model_config_file", &write_config(&folder, &[("a", ""), ("b", "")])]);
    assert_eq!(server.factor("a"), Some(1));
    server.get("/v1/models/b").fails(404, "any versions of model b: there is no");
    assert_eq!(server.get("/readyz").text().0, 200);
    folder.add_version("b", 2);
    await_factor(&server, "b", 2);

    for (text, words) in
        [("model_config_list { confg {", "did you mean"), ("", "no model_config_list")]
    {
        folder.write("models.config", text);
        eventually(words, || server.get("/v1/models/a").text().1.contains(words));
        assert_eq!((server.factor("a"), server.factor("b")), (Some(1), Some(2)));
    }
    write_config(&folder, &[("a", "model_version_policy { specific { versions: 7 } }")]);
    server.await_states("a", &["1 AVAILABLE NOT_FOUND"]);
    assert_eq!((server.factor("a"), server.factor("b")), (Some(1), None));

    write_config(&folder, &[("a", "")]);
    server.await_states("a", &["1 AVAILABLE OK"]);
    fs::rename(folder.path("a"), folder.path("away")).unwrap();
    server.await_states("a", &["1 AVAILABLE NOT_FOUND"]);
    assert_eq!((server.factor("a"), server.metric("tenfold_model_troubled")), (Some(1), 1.0));
}

#[test]
fn a_bad_config_does_not_start() {
    let folder = Folder::new();
    for (models, words) in [
        (&[("a", ""), ("a", "")][..], "'a' twice"),
        (&[("a", "model_platform: 'caffe'")], "found 'caffe'"),
        (&[("a", "model_version_policy { all {} latest {} }")], "more than one"),
        (&[("a", "base_pth: ''")], "models.config:2:"),
    ] {
        let refusal = try_start(&["--model_config_file", &write_config(&folder, models)]);
        let message = refusal.err().unwrap().to_string();
        assert!(message.contains(words), "{message}");
    }
}
