#!/bin/sh
# The image's entry point. Flags that follow the image's name replace these.
name=${MODEL_NAME:-model}
exec tenfold serve --host=0.0.0.0 --port=8500 --rest_api_port=8501 \
    --model_name="$name" --model_base_path="${MODEL_BASE_PATH:-/models}/$name" "$@"
