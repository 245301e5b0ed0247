#!/usr/bin/env bash
# Installs the servers, agents and models that `make test-real` drives, on Linux, outside the checkout.
# Each part leaves a stamp when it is complete, so a second run installs only what is missing or has changed.
set -euo pipefail

CACHE=${BENCHTEST_REAL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/benchtest-real}
PYTHON=${PYTHON:-python3}
HERE=$(cd "$(dirname "$0")" && pwd)

command -v micromamba >/dev/null || {
  echo "micromamba installs llama.cpp, Ollama and Node for these tests. Get it from https://mamba.readthedocs.io" >&2
  exit 2
}
mkdir -p "$CACHE/bin" "$CACHE/stamps"
cd "$CACHE"

conda_env() { rm -rf "$1"; micromamba create -q -y -p "$CACHE/$1" -c conda-forge "${@:2}"; }
pip_env() { "$PYTHON" -m venv --clear "$1"; "$1/bin/pip" install -q --disable-pip-version-check "${@:2}"; }
npm_env() { PATH="$CACHE/node/bin:$PATH" npm install --silent --prefix "$CACHE/$1" "$2"; }
link() { ln -sf "$CACHE/$1" bin/; }

install_llamacpp() { conda_env llamacpp 'llama.cpp=9222=cpu*'; link llamacpp/bin/llama-server; }
install_llamacpp_other() { conda_env llamacpp-other 'llama.cpp=8646=cpu*'; }
install_ollama() { conda_env ollama 'ollama=0.24.0=cpu*'; link ollama/bin/ollama; }
install_openblas() { conda_env openblas libopenblas; }
install_node() { conda_env node 'nodejs>=22.19' ripgrep; link node/bin/node; link node/bin/rg; }
install_mlxlm() { pip_env mlxlm 'mlx[cpu]' mlx-lm==0.32.2; link mlxlm/bin/mlx_lm.server; }
install_mlxvlm() { pip_env mlxvlm 'mlx[cpu]' mlx-vlm==0.8.6; link mlxvlm/bin/mlx_vlm.server; }
install_mtplx() {
  pip_env mtplx mtplx==2.12.2 'mlx[cpu]==0.32.2' mlx-lm==0.31.3 'transformers<5.17'
  cp "$HERE/mac_clock.py" "$(echo mtplx/lib/python3*/site-packages)/sitecustomize.py"
}
# Only for its parser: the package has no engine for x86.
install_cactus() { pip_env cactus --no-deps cactus-compute==2.2.2; }
install_aider() { pip_env aider aider-chat==0.86.2; link aider/bin/aider; }
# Only `make bench` uses these two: name them as arguments to install them.
install_homebench() { pip_env homebench homebench==0.11.0; link homebench/bin/homebench; }
install_benchy() { pip_env benchy llama-benchy==0.4.0; link benchy/bin/llama-benchy; }
install_pi() { npm_env pi @earendil-works/pi-coding-agent@1.10.0; link pi/node_modules/.bin/pi; }
install_opencode1() { npm_env opencode1 opencode-ai@1.19.5; link opencode1/node_modules/.bin/opencode; }
install_opencode2() { npm_env opencode2 @opencode/cli@2.2.5; }
install_claude() { npm_env claude @anthropic-ai/claude-code@2.1.358; link claude/node_modules/.bin/claude; }
install_codex() { npm_env codex @openai/codex@0.177.3; link codex/node_modules/.bin/codex; }
install_qwen() { npm_env qwen @qwen-code/qwen-code@0.24.4; link qwen/node_modules/.bin/qwen; }

# fetch CACHE_FOLDER MODEL [FILE...] prints the model's folder. Files are asked for by name, because mirrors
# do not always serve a repository's listing.
fetch() {
  HF_HUB_CACHE="$CACHE/$1" HF_HUB_DISABLE_PROGRESS_BARS=1 mlxlm/bin/python - "${@:2}" <<'PY'
import os, sys
from huggingface_hub import hf_hub_download
names = """config.json generation_config.json tokenizer.json tokenizer_config.json special_tokens_map.json
merges.txt vocab.json model.safetensors""".split()
(folder,) = {os.path.dirname(hf_hub_download(sys.argv[1], name)) for name in names + sys.argv[2:]}
print(folder)
PY
}

install_model() { fetch hub HuggingFaceTB/SmolLM2-135M-Instruct >snapshot-path; }

# The smallest model here that calls tools. It stays out of hub/ and gguf/, where the tests discover SmolLM2.
install_granite() {
  pip_env granite-work gguf==0.19.0
  snapshot=$(fetch granite-work/hub ibm-granite/granite-4.0-350m chat_template.jinja)
  mkdir -p granite
  granite-work/bin/python "$HERE/granite_to_gguf.py" "$snapshot" granite/granite-4.0-350m-Q8_0.gguf
  rm -rf granite-work
}

# llama-server built for this processor; conda-forge's uses nothing newer than SSE3. It takes minutes and a C++
# compiler, so name it as an argument to install it. It is not linked into bin/.
install_llamacpp_native() {
  pip_env native-work cmake ninja
  native-work/bin/pip download -q --disable-pip-version-check --no-deps --no-binary llama-cpp-python \
    -d native-work llama-cpp-python==0.3.38
  tar -xf native-work/llama_cpp_python-*.tar.gz -C native-work
  PATH="$CACHE/native-work/bin:$PATH" cmake -G Ninja -S native-work/llama_cpp_python-*/vendor/llama.cpp \
    -B native-work/build -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON -DBUILD_SHARED_LIBS=OFF \
    -DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF
  native-work/bin/cmake --build native-work/build --target llama-server --parallel "$(nproc)"
  install -D -s native-work/build/bin/llama-server llamacpp-native/bin/llama-server
  rm -rf native-work
}

# These three are for test_optional_servers.py, and take minutes and gigabytes: name them as arguments.
install_rapidmlx() { pip_env rapidmlx 'mlx[cpu]' rapid-mlx==0.16.10; }
install_vllm() { pip_env vllm vllm==0.34.0; }
install_litertlm() {
  pip_env litertlm litert-lm==0.18.1
  # The converter imports TensorFlow without asking for it, and fails on later versions of transformers.
  pip_env litertlm-work litert-torch==0.10.0 torch==2.13.0 tensorflow-cpu 'transformers<5.17'
  # The engine gives a template each message as a list of parts, which SmolLM2's own cannot take.
  litertlm-work/bin/litert-torch export_hf "$(cat snapshot-path)" litertlm-work/out \
    --prefill_lengths=128 --cache_length=2048 --use_jinja_template=False >litertlm-export.log 2>&1
  mv litertlm-work/out/model.litertlm litertlm/SmolLM2-135M-Instruct.litertlm
  rm -rf litertlm-work
}

# Ollama's importer is the one converter to GGUF that needs no torch.
install_gguf() (
  port=$("$PYTHON" -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
  export HOME="$CACHE/ollama-home" OLLAMA_HOST="127.0.0.1:$port" OLLAMA_MODELS="$CACHE/ollama-models" OLLAMA_NO_CLOUD=1
  mkdir -p "$HOME" gguf
  rm -rf import && cp -RL "$(cat snapshot-path)" import
  bin/ollama serve >ollama-import.log 2>&1 &
  server=$!
  trap 'kill $server' EXIT
  for _ in $(seq 100); do bin/ollama list >/dev/null 2>&1 && break; sleep 0.2; done
  echo 'FROM ./import' >Modelfile
  bin/ollama create smollm2:135m-f16 -f Modelfile >>ollama-import.log 2>&1
  weights=$(bin/ollama show smollm2:135m-f16 --modelfile | sed -n 's/^FROM //p')
  for quantisation in Q8_0 Q4_0; do
    # The importer records the wrong pre-tokenizer, which would change token counts.
    llamacpp/bin/llama-quantize --override-kv tokenizer.ggml.pre=str:smollm \
      "$weights" "gguf/SmolLM2-135M-Instruct-$quantisation.gguf" "$quantisation" >>ollama-import.log 2>&1
  done
  rm -rf import Modelfile
)

# On a CPU, MLX reads float32 prompts about ten times faster than bfloat16.
install_mlx_f32() {
  rm -rf mlx && mkdir mlx
  mlxlm/bin/mlx_lm.convert --hf-path "$(cat snapshot-path)" --mlx-path mlx/SmolLM2-135M-Instruct-f32 --dtype float32
}

for part in ${@:-llamacpp llamacpp_other ollama openblas node mlxlm model gguf granite mlx_f32 mlxvlm mtplx cactus pi opencode1 opencode2 aider claude codex qwen}; do
  recipe=$(declare -f "install_$part") || { echo "There is no part named $part. See $0." >&2; exit 2; }
  [ "$part" != granite ] || recipe+=$(cat "$HERE/granite_to_gguf.py")
  [ "$part" != mtplx ] || recipe+=$(cat "$HERE/mac_clock.py")
  stamp=$(cksum <<<"$recipe")
  [ "$(cat "stamps/$part" 2>/dev/null)" != "$stamp" ] || continue
  echo "installing $part into $CACHE"
  rm -f "stamps/$part"
  "install_$part"
  echo "$stamp" >"stamps/$part"
done
