"""`cuda.FloatTensor` and its like."""

from rushlight._legacy_types import define

BFloat16Tensor = define("BFloat16Tensor", "rushlight.cuda")
BoolTensor = define("BoolTensor", "rushlight.cuda")
ByteTensor = define("ByteTensor", "rushlight.cuda")
CharTensor = define("CharTensor", "rushlight.cuda")
DoubleTensor = define("DoubleTensor", "rushlight.cuda")
FloatTensor = define("FloatTensor", "rushlight.cuda")
HalfTensor = define("HalfTensor", "rushlight.cuda")
IntTensor = define("IntTensor", "rushlight.cuda")
LongTensor = define("LongTensor", "rushlight.cuda")
ShortTensor = define("ShortTensor", "rushlight.cuda")
