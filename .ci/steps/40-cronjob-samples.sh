# kubectl applies the samples of kubebuilder's tutorial to the cronjob example, and a Job appears.
set -euo pipefail

CRONJOB_SAMPLES=$(realpath ../shared/cronjob-samples) \
  cargo test --workspace --test cronjob -- --ignored the_tutorials_samples_make_a_job
