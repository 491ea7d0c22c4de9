# Training: a year's task is two jobs. The next year continues from `stable`, and `decay` gives the model to evaluate.

# A run reads its corpora, a validation set for its metrics, and any tuned hyperparameters.
DATA = ["corpus", "validation_set", "choose"]
LEAKAGE_DATA = ["leakage_corpus", "leakage_proteins"]

job("starting_weights", reads=[], writes="results/store/checkpoints/")
job("stable", reads=[*DATA, *LEAKAGE_DATA, "starting_weights", "stable", "decay"], writes="results/store/runs/")
job("decay", reads=[*DATA, *LEAKAGE_DATA, "starting_weights", "stable"], writes="results/store/runs/")
job("validate", reads=["decay", "starting_weights", "validation_set"], writes="results/store/losses/")
