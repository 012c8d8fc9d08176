"""A table model's ensembles as part of a model file."""

from typing import Annotated

from pydantic import Field, NonNegativeInt

from nunn.errors import ModelFileError
from nunn.models.matrix import MlpMatrixNN
from nunn.models.saved_network import from_document, to_document
from nunn.models.snapshot import Document
from nunn.plugins.selection import BackendChoice
from nunn.settings import Settings, name_and_options
from nunn.tables.columns.encoder import Encoder
from nunn.tables.columns.schema import Schema
from nunn.tables.ensemble.duplicate_rows import DuplicateRows
from nunn.tables.ensemble.weighted import WeightedEnsemble
from nunn.tables.generation.generated import GENERATORS, GeneratedFeatures


class SavedEnsemble(Settings):
    """An ensemble without its networks, which a file lists separately."""

    targets: list[int] = Field(min_length=1)
    weights: list[Annotated[float, Field(gt=1e-9, lt=1e9)]] = Field(min_length=1)
    geometric: bool
    generators: list[Document] = Field(default_factory=list)  # each with its name
    reads: list[NonNegativeInt | None] = Field(default_factory=list)  # each network's generator
    duplicates: DuplicateRows | None = None

    @classmethod
    def of(cls, ensemble: WeightedEnsemble) -> Document:
        """What a file holds of an ensemble."""
        saved = {key: getattr(ensemble, key) for key in ("targets", "weights", "geometric")}
        if distinct := ensemble.distinct_generated:
            generators = [each.generator for each in distinct]
            saved["generators"] = [{"name": g.name} | g.model_dump(mode="json") for g in generators]
            saved["reads"] = [each and distinct.index(each) for each in ensemble.generated]
        if ensemble.duplicates:
            saved["duplicates"] = ensemble.duplicates.model_dump(mode="json")
        return saved

    def ensemble(self, networks: list[MlpMatrixNN], encoder: Encoder) -> WeightedEnsemble:
        """The inverse of `of`."""
        reads = self.reads or [None] * len(networks)
        distinct = [_generated_features(each, encoder) for each in self.generators]
        if len(reads) != len(networks) or not set(reads) <= {None, *range(len(distinct))}:
            raise ModelFileError("its generated features do not match its networks")
        generated = [None if number is None else distinct[number] for number in reads]
        return WeightedEnsemble(
            self.targets, networks, self.weights, self.geometric, generated, self.duplicates
        )


def _generated_features(document: Document, encoder: Encoder) -> GeneratedFeatures:
    name, settings = name_and_options(document)
    if name not in GENERATORS:
        raise ModelFileError(f"it has an unknown kind of generated feature, {name!r:.60}")
    return GeneratedFeatures(encoder, GENERATORS[name](**settings))


def ensembles_document(ensembles: list[WeightedEnsemble], *, optimizer_state: bool) -> Document:
    """The ensembles and their networks, under their keys in a file."""
    saved = list(map(SavedEnsemble.of, ensembles))
    networks = [
        [to_document(net.snapshot(), optimizer_state=optimizer_state) for net in each.networks]
        for each in ensembles
    ]
    return {"blends": saved, "networks": networks}


def load_ensembles(
    saved: list[SavedEnsemble],
    networks: list[list[Document]],
    schema: Schema,
    backend: BackendChoice,
) -> list[WeightedEnsemble]:
    """The inverse of `ensembles_document`. It checks that they fit the schema."""
    if [len(each.weights) for each in saved] != list(map(len, networks)):
        raise ModelFileError("its ensembles do not match its networks")
    ensembles = []
    for each, documents in zip(saved, networks, strict=True):
        own = [MlpMatrixNN.from_snapshot(from_document(d), backend) for d in documents]
        ensembles.append(each.ensemble(own, schema.encoder))
    _refuse_mismatch(schema, ensembles)
    return ensembles


def _refuse_mismatch(schema: Schema, ensembles: list[WeightedEnsemble]) -> None:
    """Raise an error unless each target has one ensemble, whose networks fit the schema."""
    numbers = sorted(number for ensemble in ensembles for number in ensemble.targets)
    if numbers != list(range(len(schema.targets))):
        raise ModelFileError("its ensembles do not match its targets")
    for ensemble in ensembles:
        targets = [schema.targets[number] for number in ensemble.targets]
        has_classes = any(target.classes for target in targets)
        if (has_classes and len(targets) > 1) or (ensemble.geometric and not has_classes):
            raise ModelFileError("its ensembles do not match its targets")
        outputs = sum(target.width for target in targets)
        if ensemble.duplicates:
            ensemble.duplicates.tables.check_shape(len(schema.encoder.owners), outputs)
        for net, generated in zip(ensemble.networks, ensemble.generated, strict=True):
            if net.sizes[-1] != outputs or not _reads(net, (generated or schema).encoder):
                raise ModelFileError("its networks do not match its columns")


def _reads(net: MlpMatrixNN, encoder: Encoder) -> bool:
    """Whether a network takes the features as an encoder gives them."""
    embedding = net.definition.chain.embedding
    lookups = (embedding.ramps, embedding.levels) if embedding else ((), ())
    bags = net.definition.chain.bags
    shapes = [(each.slots, each.count) for each in bags.lookups] if bags else []
    has_bags = shapes == [(each.slots, each.count) for each in encoder.bags]
    return has_bags and net.inputs == encoder.width and lookups == (encoder.ramps, encoder.levels)
