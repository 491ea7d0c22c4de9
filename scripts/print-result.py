"""Print the headline numbers of a result, and where it is."""

import json
import sys
from pathlib import Path

path = Path(sys.argv[1]).absolute()
result = json.loads(path.read_text())
validation = result["validation"]
data = "simulated data" if result["simulated"] else "real data"
print(f"""
{result["method"]} in {result["year"]}, after {result["steps"]} steps on {data}
  validation perplexity  {validation["perplexity"]:.2f}
  baseline (no context)  {validation["baseline"]:.2f}
  validation accuracy    {validation["accuracy"]:.1%}
The result is in {path}""")
