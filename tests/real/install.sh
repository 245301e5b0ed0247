#!/usr/bin/env bash
# Installs the servers, agents and model that `make test-real` drives, on Linux, outside the checkout.
# Each part leaves a stamp when it is complete, so a second run installs only what is missing.
set -euo pipefail

CACHE=${BENCHTEST_REAL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/benchtest-real}
PYTHON=${PYTHON:-python3}
MODEL=HuggingFaceTB/SmolLM2-135M-Instruct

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
install_ollama() { conda_env ollama 'ollama=0.24.0=cpu*'; link ollama/bin/ollama; }
install_openblas() { conda_env openblas libopenblas; }
install_node() { conda_env node 'nodejs>=22.19' ripgrep; link node/bin/node; link node/bin/rg; }
install_mlxlm() { pip_env mlxlm 'mlx[cpu]' mlx-lm==0.32.2; link mlxlm/bin/mlx_lm.server; }
install_mlxvlm() { pip_env mlxvlm 'mlx[cpu]' mlx-vlm==0.8.6; link mlxvlm/bin/mlx_vlm.server; }
install_mtplx() { pip_env mtplx mtplx==2.12.2; }
install_aider() { pip_env aider aider-chat==0.86.2; link aider/bin/aider; }
# Only `make bench` uses these two: name them as arguments to install them.
install_homebench() { pip_env homebench homebench==0.11.0; link homebench/bin/homebench; }
install_benchy() { pip_env benchy llama-benchy==0.4.0; link benchy/bin/llama-benchy; }
install_pi() { npm_env pi @earendil-works/pi-coding-agent@1.10.0; link pi/node_modules/.bin/pi; }
install_opencode1() { npm_env opencode1 opencode-ai@1.19.5; link opencode1/node_modules/.bin/opencode; }
install_opencode2() { npm_env opencode2 @opencode/cli@2.2.5; }

install_model() {
  HF_HUB_CACHE="$CACHE/hub" mlxlm/bin/python - "$MODEL" >snapshot-path <<'PY'
import sys
from huggingface_hub import snapshot_download
print(snapshot_download(sys.argv[1], allow_patterns=["*.json", "*.txt", "model.safetensors"]))
PY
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

for part in ${@:-llamacpp ollama openblas node mlxlm model gguf mlx_f32 mlxvlm mtplx pi opencode1 opencode2 aider}; do
  [ -e "stamps/$part" ] && continue
  echo "installing $part into $CACHE"
  "install_$part"
  touch "stamps/$part"
done
