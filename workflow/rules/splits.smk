# Splits: any collection of proteins becomes train, validation and test sets with no homology between them.

job("split_choose", reads=["download", "leakage_probe"], writes="results/store/splits/")
job("split_filter", reads=["split_choose"], writes="results/store/splits/")
job("split_write", reads=["split_filter"], writes="results/store/splits/")
job("split_cluster", reads=["split_write"], writes="results/store/splits/")
job("split_audit", reads=["split_write"], writes="results/store/splits/")
job("split_report", reads=["split_choose", "split_cluster", "split_audit"], writes="results/splits/{name}/report.json")
