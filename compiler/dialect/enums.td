// The dialect's enum attributes. Included by kiln.td.

include "mlir/IR/EnumAttr.td"

// The cases are numbered in order. All but the last of these mirror an enum of the language.
class Kiln_Enum<string name, string summary, list<string> cases>
    : I32Enum<name, summary, !foreach(i, !range(cases), I32EnumCase<cases[i], i>)> {
  let cppNamespace = "::mlir::kiln";
}

class Kiln_EnumAttr<EnumInfo info, string mnemonic> : EnumAttr<Kiln_Dialect, info, mnemonic> {
  let assemblyFormat = "`<` $value `>`";
}

def Kiln_CacheHint
    : Kiln_Enum<"CacheHint", "how an access is cached", ["normal", "l2_only", "streaming", "uncached"]>;
def Kiln_CacheHintAttr : Kiln_EnumAttr<Kiln_CacheHint, "cache">;

def Kiln_AtomicKind : Kiln_Enum<"AtomicKind", "what an atomic does", [
    "add", "min", "max", "bit_and", "bit_or", "bit_xor", "xchg", "cas", "load", "store"]>;
def Kiln_AtomicKindAttr : Kiln_EnumAttr<Kiln_AtomicKind, "kind">;

def Kiln_AtomicOrder
    : Kiln_Enum<"AtomicOrder", "a memory order", ["relaxed", "acquire", "release", "acq_rel"]>;
def Kiln_AtomicOrderAttr : Kiln_EnumAttr<Kiln_AtomicOrder, "order">;

def Kiln_AtomicScope : Kiln_Enum<"AtomicScope", "a memory scope", ["program", "gpu", "system"]>;
def Kiln_AtomicScopeAttr : Kiln_EnumAttr<Kiln_AtomicScope, "scope">;

def Kiln_DotUnit : Kiln_Enum<"DotUnit", "the instructions of a dot", ["fma", "mma", "wgmma"]>;
def Kiln_DotUnitAttr : Kiln_EnumAttr<Kiln_DotUnit, "unit">;
