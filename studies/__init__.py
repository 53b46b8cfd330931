"""Studies, the ledger, scheduling and workers. The only importer of Optuna."""
