"""Tests the real program with the official client, grpcurl, curl and an S3 server.

`.ci/serve` installs those and runs this.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import grpc

from tools import cache, tenfold
from tools.errors import ToolError, exit_with
from tools.serving import official
from tools.serving.server import eventually, free_port, is_listening, process, serve

MODEL = cache.REPOSITORY / "crates/tenfold-serve/tests/fixtures/model"
ENTRY_POINT = cache.REPOSITORY / "deploy/entrypoint.sh"
ROWS, PREDICTIONS = {"instances": [1, 2]}, {"predictions": [2.5, 3]}


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=90, check=False)
    if done.returncode != 0:
        raise ToolError(f"{command[0]} ended with status {done.returncode}: {done.stderr}")
    return done.stdout


def curl(url: str, *flags: str | Path) -> object:
    return json.loads(run("curl", "-sS", "--noproxy", "*", "-d", json.dumps(ROWS), *flags, url))


def command(program: str, *flags: str) -> list[str]:
    return [program, "serve", "--model_name=m", f"--model_base_path={MODEL}", *flags]


def official_client(program: str, folder: Path) -> None:
    flags = ["--enable_config_reload", "--enable_batching=true", "--flush_filesystem_caches=false"]
    with serve(command(program, *flags, f"--grpc_socket_path={folder}/socket")) as server:
        with official.connect(server.grpc) as channel:
            official.check_predict(channel)
            official.check_examples(channel)
            official.check_metadata(channel, MODEL)
        authority = [("grpc.default_authority", "localhost")]
        with grpc.insecure_channel(f"unix:{folder}/socket", authority) as channel:
            assert official.half_plus_two(channel) == [2.5, 3]
        official.check_reload(server, MODEL)


def grpcurl_and_curl(program: str, folder: Path) -> None:
    with serve(command(program)) as server:
        assert curl(f"http://{server.rest}/v1/models/m:predict") == PREDICTIONS

        def call(method: str, request: object) -> str:
            text = run("grpcurl", "-plaintext", "-d", json.dumps(request), server.grpc, method)
            return "".join(text.split())

        x = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 2}]}, "float_val": [1, 2]}
        spec, service = {"model_spec": {"name": "m", "version": 1}}, "tensorflow.serving."
        predicted = call(service + "PredictionService/Predict", spec | {"inputs": {"x": x}})
        assert '"floatVal":[2.5,3]' in predicted
        request = spec | {"metadata_field": ["signature_def"]}
        assert "serving_default_x:0" in call(
            service + "PredictionService/GetModelMetadata", request
        )
        assert '"state":"AVAILABLE"' in call(service + "ModelService/GetModelStatus", spec)
        assert call("grpc.health.v1.Health/Check", {}) == '{"status":"SERVING"}'
        run("grpcurl", "-plaintext", "-protoset-out", folder / "set", server.grpc, "describe")
        official.check_descriptors((folder / "set").read_bytes())


def new_identity(folder: Path) -> tuple[Path, Path]:
    """A key, and a certificate for loopback that it has signed itself."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    names += ["-addext", "basicConstraints=critical,CA:FALSE"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1", *names,
        "-keyout", key, "-out", certificate)  # fmt: skip
    return key, certificate


def tls_and_tokens(program: str, folder: Path) -> None:
    key, certificate = new_identity(folder)
    fields = {"server_key": key, "server_cert": certificate, "custom_ca": certificate}
    config = "".join(f"{name}: {json.dumps(file.read_text())}\n" for name, file in fields.items())
    (folder / "ssl").write_text(config + "client_verify: true")
    (folder / "token").write_text("sesame\n")
    flags = [f"--ssl_config_file={folder}/ssl", f"--bearer_token_file={folder}/token"]
    with serve(command(program, *flags, "--rest_api_enable_tls", "--log_level=debug")) as server:

        def code(*identity: bytes, token: str = "sesame") -> str:
            credentials = grpc.ssl_channel_credentials(certificate.read_bytes(), *identity)
            with grpc.secure_channel(server.grpc, credentials) as channel:
                metadata = [("authorization", f"Bearer {token}")]
                return official.code_of(lambda: official.half_plus_two(channel, metadata=metadata))

        identity = key.read_bytes(), certificate.read_bytes()
        assert code(*identity) == "OK"
        assert code(*identity, token="wrong") == "UNAUTHENTICATED"
        assert code() == "UNAVAILABLE"
        shown: list[str | Path] = ["--cacert", certificate, "--cert", certificate, "--key", key]
        shown += ["--oauth2-bearer", "sesame"]
        assert curl(f"https://{server.rest}/v1/models/m:predict", *shown) == PREDICTIONS
        assert "error" in str(curl(f"https://{server.rest}/v1/models/private:predict", *shown))
        lines = [json.loads(line) for line in server.log().splitlines()]
        assert [line["status"] for line in lines if "status" in line] == ["OK", "OK", "NOT_FOUND"]
        assert not any(word in server.log() for word in ("sesame", "wrong", "private", "PRIVATE"))


def s3(program: str, folder: Path) -> None:
    port, bucket = free_port(), folder / "store/bucket"
    shutil.copytree(MODEL, bucket / "m/1")
    config = "model_config_list { config { name: 'm' base_path: 's3://bucket/m' } }"
    (bucket / "models.config").write_text(config)
    store = ["rclone", "serve", "s3", str(bucket.parent), f"--addr=127.0.0.1:{port}"]
    store += ["--auth-key=tester,sesame", "--dir-cache-time=0s", "--config=/dev/null"]
    variables = {
        "AWS_ENDPOINT": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": "sesame",
    }
    flags = ["--model_config_file=s3://bucket/models.config", "--file_system_poll_wait_seconds=0.2"]
    with process(store, {"HOME": str(folder)}) as storage:
        storage.wait_for("the store listens", lambda: is_listening(port))
        with serve([program, "serve", *flags], variables) as server:
            url = f"http://{server.rest}/v1/models/m:predict"
            assert curl(url) == PREDICTIONS
            shutil.copytree(MODEL, bucket / "m/2", ignore=shutil.ignore_patterns("*.data-*"))
            server.wait_for_state("m", 2, "END")
            assert curl(url) == PREDICTIONS
            shutil.copytree(MODEL, bucket / "m/2", dirs_exist_ok=True)
            server.wait_for_state("m", 2, "AVAILABLE")
            storage.child.kill()
            eventually("the status tells", lambda: "UNAVAILABLE" in server.fetch("/v1/models/m")[1])
            assert curl(url) == PREDICTIONS


def https_source(program: str, folder: Path) -> None:
    port, (key, certificate) = free_port(), new_identity(folder)
    shutil.copytree(MODEL, folder / "site/m/1")
    site = ["rclone", "serve", "http", str(folder / "site"), f"--addr=127.0.0.1:{port}"]
    site += [f"--cert={certificate}", f"--key={key}", "--config=/dev/null"]
    following = command(program, f"--model_base_path=https://127.0.0.1:{port}/m")
    with process(site, {"HOME": str(folder)}) as web:
        web.wait_for("the site listens", lambda: is_listening(port))
        with serve(following, {"SSL_CERT_FILE": str(certificate)}) as server:
            assert curl(f"http://{server.rest}/v1/models/m:predict") == PREDICTIONS
        with serve(following) as server:
            assert "certificate" in server.fetch("/v1/models/m")[1]


def drain(program: str, folder: Path) -> None:
    (folder / "batching").write_text("batch_timeout_micros { value: 3000000 }")
    flags = ["--enable_batching", f"--batching_parameters_file={folder}/batching"]
    with (
        serve(command(program, *flags, "--shutdown_delay_seconds=2")) as server,
        official.connect(server.grpc) as channel,
    ):
        server.wait_until_ready()
        request = official.predict_request("", official.FLOAT, [1], float_val=[2])
        waiting = official.predictions(channel).Predict.future(request)
        eventually("a request waits", lambda: "tenfold_queued" in server.fetch("/metrics")[1])
        server.child.send_signal(signal.SIGTERM)
        eventually("it is not ready", lambda: server.fetch("/readyz")[0] == 503)
        assert waiting.result(60).outputs["y"].float_val == [3]
        assert server.child.wait(60) == 0 and "gave up" not in server.log()


def entry_point(program: str, folder: Path) -> None:
    """A stand-in shows which address it asks for; the real server then runs on loopback."""
    assert f"COPY deploy/{ENTRY_POINT.name} " in (cache.REPOSITORY / "Dockerfile").read_text()
    stand_in, path = folder / "tenfold", {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    stand_in.write_text('#!/bin/sh\necho "$@"')
    stand_in.chmod(0o755)
    assert subprocess.check_output([ENTRY_POINT], env=path, text=True) == (
        "serve --host=0.0.0.0 --port=8500 --rest_api_port=8501 --model_name=model "
        "--model_base_path=/models/model\n"
    )
    stand_in.unlink()
    stand_in.symlink_to(Path(program).resolve())
    shutil.copytree(MODEL, folder / "my models/ranker/1")
    variables = path | {"MODEL_NAME": "ranker", "MODEL_BASE_PATH": str(folder / "my models")}
    with serve([ENTRY_POINT], variables) as server:
        assert server.rest.startswith("127.0.0.1:")
        assert curl(f"http://{server.rest}/v1/models/ranker:predict") == PREDICTIONS
        server.child.send_signal(signal.SIGTERM)
        assert server.child.wait(60) == 0


def loopback_by_default(program: str, folder: Path) -> None:
    with process(command(program, "--port=any")) as server:
        server.wait_for("it listens", lambda: '"listening"' in server.log())
        assert '"grpc":"127.0.0.1:' in server.log()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.serving.clients", description=__doc__)
    tenfold.add_argument(parser)
    program = tenfold.Tenfold(parser.parse_args().tenfold).program
    checks = [official_client, grpcurl_and_curl, tls_and_tokens, s3, https_source, drain]
    for check in [*checks, entry_point, loopback_by_default]:
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            check(program, Path(folder))
        print(f"ok {check.__name__} ({time.monotonic() - start:.1f} s)", flush=True)
    return 0


if __name__ == "__main__":
    exit_with(main)
