"""The lines with which a run of Snakemake ends, for a study that continues a published model."""

from plmflow.copep.plan import Result
from plmflow.core.documents import read_document


def before_and_after(job: Result) -> str:
    """Compare a finished result with the checkpoint that it started from."""
    result = read_document(job.path, "result")
    before, after = result["base"]["validation"], result["validation"]
    data = "simulated" if result["simulated"] else "held-out"
    return "\n".join(
        [
            f"{job.path}, on {after['proteins']:,} {data} proteins",
            "          perplexity  accuracy",
            f"  before  {before['perplexity']:10.3f}  {before['accuracy']:8.1%}  {result['base']['source']}",
            f"  after   {after['perplexity']:10.3f}  {after['accuracy']:8.1%}  {result['steps']:,} steps later",
        ]
    )
