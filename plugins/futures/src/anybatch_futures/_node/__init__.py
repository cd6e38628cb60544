"""What runs on the node. A copy in the spool is imported as `_anybatch_node`, where anybatch need not be.

So these modules import only each other, by relative names, the standard library and cloudpickle. The last
is found only once `sys.path` is set, and is imported late.
"""

NAME_ON_NODE = "_anybatch_node"
