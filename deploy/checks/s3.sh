#!/usr/bin/env bash
# Run the object store tests, with worker processes, on a real S3 server that demands credentials.
# Needs weed (conda-forge: seaweedfs) and daskcorr[dev].
source "$(dirname "$0")/common.sh"

unset AWS_PROFILE AWS_SESSION_TOKEN
export AWS_ACCESS_KEY_ID=$(openssl rand -hex 10) AWS_SECRET_ACCESS_KEY=$(openssl rand -hex 20)
export AWS_ENDPOINT_URL=http://127.0.0.1:8333 AWS_EC2_METADATA_DISABLED=true
cat >identities.json <<END
{"identities": [{"name": "check", "actions": ["Admin", "Read", "Write", "List"], "credentials":
  [{"accessKey": "$AWS_ACCESS_KEY_ID", "secretKey": "$AWS_SECRET_ACCESS_KEY"}]}]}
END
mkdir data
weed server -dir data -ip 127.0.0.1 -ip.bind 127.0.0.1 -master.volumeSizeLimitMB 64 -volume.max 32 \
    -s3 -s3.config identities.json >weed.log 2>&1 &
wait_for python -c "
import s3fs
store = s3fs.S3FileSystem()
store.makedirs('check', exist_ok=True)
store.pipe('check/ready', b'yes')"

refusal=$(AWS_SECRET_ACCESS_KEY=not-the-secret daskcorr cluster s3://check/x.zarr -k 2 -o out 2>&1 || true)
echo "$refusal"
[[ $refusal == *"cannot be reached"* && $refusal != *not-the-secret* ]]
cd "$repository"
DASKCORR_TEST_S3=s3://check python -m pytest -q -p no:cacheprovider tests/store/test_object_stores.py
