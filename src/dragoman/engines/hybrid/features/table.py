"""The features that a hybrid can have."""

from dragoman.engines.hybrid.features.expected_bleu import SparseReorderingSpec
from dragoman.engines.hybrid.features.likelihood import BleuRnnSpec, NgramSpec, RecurrentSpec
from dragoman.engines.hybrid.features.spec import FeatureSpec
from dragoman.engines.hybrid.features.translator import TranslatorSpec
from dragoman.engines.hybrid.settings import FORWARD, REVERSE
from dragoman.engines.neural.engine import FORWARD_SCORE, REVERSE_SCORE
from dragoman.features.ngram_features import ClassNgrams, UnitNgrams

FEATURES: dict[str, FeatureSpec] = {
    "class_ngram": NgramSpec("ClassNgram0", share=0.1, learns_from_mono=True, model=ClassNgrams),
    "rnn": RecurrentSpec("RNN0", learns_from_mono=True),
    "joint_sentence": RecurrentSpec("JointSentence0", source_input="sentence"),
    "joint_mapped": RecurrentSpec("JointMapped0", source_input="sentence", maps_to_target=True),
    "joint_window": RecurrentSpec("JointWindow0", source_input="window"),
    "unit_ngram": NgramSpec("UnitNgram0", share=0.1, model=UnitNgrams),
    "unit_rnn": RecurrentSpec("UnitRNN0", events="units"),
    "unit_bag": RecurrentSpec("UnitBag0", events="bags"),
    "bleu_rnn": BleuRnnSpec("BleuRNN0", default_weight=0.1),
    "sparse_reordering": SparseReorderingSpec("SparseReordering0", share=0.5, default_weight=0.1),
    REVERSE: TranslatorSpec(REVERSE_SCORE, share=3.0, default_weight=0.04, is_reverse=True),
    FORWARD: TranslatorSpec(FORWARD_SCORE, share=6.0, default_weight=0.04),
}
"""Each kind of feature by the name of its setting, which is also that of its folder."""
