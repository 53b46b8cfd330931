"""Where a revision's table came from."""

import json
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from ..problem.errors import StackyardError
from ..problem.reading import ReadOptions, read_table
from ..problem.storing import Outline
from ..problem.table import Table
from .runs import Run
from .tracker import Tracker
from .workspace import redact

_LONGEST_DIGEST = 32


@dataclass(frozen=True)
class DataSource:
    """With `uri`, workers read the table from there and it is not uploaded."""

    name: str
    uri: str | None = None
    options: ReadOptions = field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        if self.uri and redact(self.uri) != self.uri:
            raise StackyardError(
                "--data-uri is stored in MLflow, so it must not hold a password. "
                "Give workers their credentials in the environment."
            )

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(fields["name"], fields["uri"], ReadOptions(**fields["options"]))

    def read(self, tracker: Tracker) -> Table:
        from mlflow.artifacts import download_artifacts

        try:
            path = download_artifacts(
                self.uri,
                dst_path=tempfile.mkdtemp(dir=tracker.scratch),
                tracking_uri=tracker.workspace.tracking_uri,
            )
        except ImportError:
            raise
        except Exception as error:
            raise StackyardError(f"Cannot read --data-uri {self.uri}: {error}") from error
        return read_table(Path(path), self.options)


def log_dataset(run: Run, source: DataSource, outline: Outline) -> None:
    """Show the table as the run's input in the MLflow UI."""
    from mlflow.entities import Dataset, DatasetInput, InputTag

    columns = [{"name": column.name, "type": str(column.kind)} for column in outline.schema.columns]
    dataset = Dataset(
        name=source.name,
        digest=outline.fingerprint[:_LONGEST_DIGEST],
        source_type="local",
        source=json.dumps({"uri": source.uri or source.name}),
        schema=json.dumps({"mlflow_colspec": columns}),
        profile=json.dumps({"num_rows": len(outline.labels)}),
    )
    context = InputTag("mlflow.data.context", "training")
    run.tracker.client.log_inputs(run.id, [DatasetInput(dataset, [context])])
