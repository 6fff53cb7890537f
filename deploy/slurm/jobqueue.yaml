# The workers that `daskcorr ... --cluster slurm --workers N` starts. Copy it to ~/.config/dask/,
# or name its folder in DASK_CONFIG, and set what your site needs.
jobqueue:
  slurm:
    cores: 8
    processes: 1
    memory: 32GB
    walltime: "04:00:00"
    # queue: compute
    # account: my-lab
    # interface: ib0
    log-directory: dask-logs
    # Workers leave before their wall time, one after the other, and are replaced.
    worker-extra-args: ["--lifetime", "225m", "--lifetime-stagger", "10m", "--no-dashboard"]
