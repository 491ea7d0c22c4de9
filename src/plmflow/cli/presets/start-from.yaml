# A published model, continued on your own proteins. README.md, beside this file, describes every key.
model:
  start_from: $start_from
  max_length: $max_length

validation:
  source: $validation

# Whatever aligns to a validation protein at this identity is left out of training: about $lost of your proteins.
decontamination:
  identity: $identity
  db_size: $records
  sensitivity: $sensitivity

# This makes about $passes passes over your proteins. To train longer, raise the three numbers of steps in proportion.
training:
  steps: $steps
  warmup_steps: $warmup_steps
  decay_steps: $decay_steps
  batch_tokens: $batch_tokens
  learning_rate: $learning_rate

methods:
  continual:

targets: config/targets/validation.txt
