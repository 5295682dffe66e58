"""Our semantic types. Names are global to a QIIME 2 environment, hence the prefix."""

from q2_types.feature_data import FeatureData
from q2_types.sample_data import SampleData
from qiime2.plugin import SemanticType

MVAEModel = SemanticType("MVAEModel")
MVAELoadings = SemanticType("MVAELoadings", variant_of=FeatureData.field["type"])
MVAECoordinates = SemanticType("MVAECoordinates", variant_of=SampleData.field["type"])
MVAEBalances = SemanticType("MVAEBalances")
MVAEProportionality = SemanticType("MVAEProportionality")
MVAEReport = SemanticType("MVAEReport")
MVAEAssociations = SemanticType("MVAEAssociations")
