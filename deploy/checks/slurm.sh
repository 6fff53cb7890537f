#!/usr/bin/env bash
# Run the main job through job.sbatch on a one-node Slurm, cancel a worker's job on the way, and
# compare with threads. Needs root, and Debian's slurmctld, slurmd, slurm-client, munge, iproute2.
source "$(dirname "$0")/common.sh"

# Slurm resolves no address unless an interface other than lo has one.
ip link add inner type veth peer name outer
ip address add 127.0.1.5/32 dev inner
ip link set inner up
chmod 755 .
head -c 512 /dev/urandom >munge.key && chmod 400 munge.key
munged --foreground --force --key-file munge.key --socket "$PWD/munge" --pid-file munge.pid \
    --seed-file munge.seed 2>munge.log &
mkdir state spool
export SLURM_CONF=$PWD/slurm.conf
cat >slurm.conf <<END
ClusterName=check
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$PWD/munge
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
MpiDefault=none
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000
PartitionName=all Nodes=node Default=YES State=UP
END
wait_for test -S munge
slurmctld -D 2>slurmctld.log &
slurmd -D -N node 2>slurmd.log &
wait_for sh -c 'sinfo -h -t idle | grep node'

python -c "import daskcorr as dc; dc.datasets.counts(20_000, 1_000).write_zarr('atlas.zarr')" 2>/dev/null
job="cluster atlas.zarr --preset single-cell -k 6 --bootstrap 20 --label label --memory 200MB"
export DASK_CONFIG=$repository/deploy/slurm DASK_JOBQUEUE__SLURM__CORES=1
export DASK_JOBQUEUE__SLURM__MEMORY=2GB DASK_JOBQUEUE__SLURM__INTERFACE=lo
WORKERS=2 sbatch --wait --output job.log "$repository/deploy/slurm/job.sbatch" $job -o on-slurm &
client=$!
wait_for sh -c '[ "$(cat dask-logs/*.err | grep -c "Registered to: *tls://127")" -ge 2 ]'
scancel "$(squeue -h -n dask-worker -o %i | head -n 1)"
wait $client || { cat job.log; exit 1; }
cat job.log
daskcorr $job -o on-threads -q >/dev/null
cmp on-slurm/labels.csv on-threads/labels.csv
wait_for sh -c '[ -z "$(squeue -h)" ]'
echo "Slurm: the same labels as on threads, over TLS, from $(ls dask-logs/*.err | wc -l) worker jobs."
