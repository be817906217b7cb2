#!/usr/bin/env bash
# A sweep as a Slurm job. Activate the environment that has `robustness`, then:
#
#   sbatch [--nodes=4] [--gres=gpu:2] clusters/slurm.sbatch STUDY --out DIR [options of `run`]
#
#SBATCH --job-name=robustness
#SBATCH --output=robustness-%j.log
#SBATCH --open-mode=append
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=12:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
set -euo pipefail

say() { echo "slurm.sbatch: $*" >&2; }
alive() { kill -0 "$1" 2>/dev/null; }
fail() { say "$2"; exit "$1"; }

# Slurm ends a job by sending SIGTERM to all its processes at once, but the driver needs Ray in
# order to stop. So both run with that signal blocked, and this script ends them in turn.
shielded() {
  exec python -c 'import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
signal.signal(signal.SIGINT, signal.SIG_DFL)
os.execvp(sys.argv[1], sys.argv[1:])' "$@"
}

# $TMPDIR is often too long here: a socket's path may have only 107 bytes.
short_folder() { mktemp -d "${ROBUSTNESS_RAY_TMP:-/tmp}/rayXXXXXX"; }

# Runs `ray start` as a child, on ports that the system picks, and sets `ray` to its process id.
start_ray() {
  shielded ray start --block --temp-dir="$folder" --min-worker-port=0 --max-worker-port=0 \
    --dashboard-agent-listen-port=0 "$@" </dev/null >"$folder/start.log" 2>&1 &
  ray=$!
  until [[ -s $folder/ray_current_cluster ]]; do
    if ! alive "$ray"; then
      cat "$folder/start.log" >&2
      fail 1 "Ray did not start on $SLURMD_NODENAME"
    fi
    sleep 0.2
  done
}

# Ray's processes end with the `ray start` that made them.
stop_ray() {
  trap '' TERM
  if [[ -n ${ray:-} ]]; then
    { kill -KILL "$ray" && wait "$ray"; } 2>/dev/null || true
  fi
  rm -rf "${folder:-}"
  ray='' folder=''
}

# What srun runs on each node. It lasts until its input is closed.
# shellcheck disable=SC2317
serve_node() {
  set -euo pipefail
  trap stop_ray EXIT
  trap 'exit 0' TERM
  folder=$(short_folder)
  local cpus=$SLURM_CPUS_ON_NODE gpus=${SLURM_GPUS_ON_NODE:-0}
  start_ray --address="$1" --num-cpus="$cpus" --num-gpus="$gpus"
  echo "$SLURMD_NODENAME joined with $cpus CPU and $gpus GPU"
  read -r || true
}

start_cluster() {
  RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
  export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
  export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=none
  folder=$(short_folder)

  # Ray Client can be neither turned off nor given port 0.
  local port user_base
  port=$(python -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0))
print(s.getsockname()[1])')
  # A head asks cloud metadata addresses where it is, unless its home has this file. It trains
  # nothing, so packs keep the real home.
  echo '{}' >"$folder/ray_bootstrap_config.yaml"
  user_base=$(python -c 'import site; print(site.getuserbase())')
  HOME=$folder PYTHONUSERBASE=$user_base start_ray --head --port=0 --num-cpus=0 --num-gpus=0 \
    --include-dashboard=false --no-monitor --ray-client-server-port="$port"
  address=$(<"$folder/ray_current_cluster")

  # A signal to srun would kill the nodes outright, so they are stopped by closing this pipe.
  mkfifo "$folder/lifeline"
  : >"$folder/joined"
  export -f say alive fail shielded short_folder start_ray stop_ray serve_node
  srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
    --export=ALL --kill-on-bad-exit=0 --wait=0 \
    bash -c 'serve_node "$@"' serve_node "$address" <"$folder/lifeline" >>"$folder/joined" &
  step=$!
  exec 9>"$folder/lifeline"

  local deadline=$((SECONDS + 600))
  until (($(grep -c ' joined with ' "$folder/joined") == SLURM_JOB_NUM_NODES)); do
    [[ -z $signal ]] || return 0
    if ! alive "$step" || ((SECONDS > deadline)); then
      cat "$folder/joined" >&2
      fail 1 "not all of the $SLURM_JOB_NUM_NODES nodes joined Ray at $address"
    fi
    sleep 0.2
  done
  say "Ray is at $address"
  cat "$folder/joined" >&2
}

stop_cluster() {
  exec 9>&-
  [[ -z $step ]] || wait "$step" || true
  step=''
  stop_ray
}

# Runs the driver to its end, and sets `status`.
drive() {
  shielded robustness run "$@" 9>&- &
  local driver=$!
  while alive "$driver" && [[ -z $signal ]]; do sleep 0.2 || true; done
  kill -INT "$driver" 2>/dev/null || true
  # A driver that is stuck must not cost the requeue.
  local deadline=$((SECONDS + 120))
  while alive "$driver" && ((SECONDS < deadline)); do sleep 0.2 || true; done
  kill -KILL "$driver" 2>/dev/null || true
  status=0
  wait "$driver" || status=$?
}

[[ -n ${SLURM_JOB_ID:-} && $# -gt 0 ]] ||
  fail 2 "usage: sbatch [options] slurm.sbatch STUDY --out DIR [options of 'robustness run']"
command -v robustness >/dev/null ||
  fail 2 "robustness is not on PATH; activate its environment before sbatch"

restarts=${SLURM_RESTART_COUNT:-0}
arguments=()
while (($#)); do
  # After a requeue, --rerun would set aside what this very job has trained.
  if ((restarts)) && [[ $1 == --rerun ]]; then
    shift
  elif ! ((restarts)) || [[ $1 != --rerun=* ]]; then
    arguments+=("$1")
  fi
  shift
done

# Left unset in a job without GPUs, this would let Ray take those of other jobs.
export CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES-}
# Ray's metrics port takes no token.
export RAY_enable_metrics_collection=0
export PYTHONUNBUFFERED=1
unset RAY_ADDRESS

signal='' ray='' folder='' step='' status=130
trap stop_cluster EXIT
trap 'signal=TERM' TERM
trap 'signal=${signal:-USR1}' USR1

# On one node, `run` starts its own Ray: on loopback, with a token, sized to the allocation.
if ((SLURM_JOB_NUM_NODES > 1)); then
  start_cluster
  arguments+=(--address "$address")
fi
[[ -n $signal ]] || drive "${arguments[@]}"
stop_cluster

if [[ $signal == USR1 ]] && ((status > 128)); then
  ((restarts < ${ROBUSTNESS_MAX_REQUEUES:-20})) ||
    fail "$status" "out of time after $restarts requeues; submit it again to go on"
  say "the time limit is near; requeueing job $SLURM_JOB_ID"
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
