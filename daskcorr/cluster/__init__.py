"""Clustering a `Distances`: the methods as records, and the quality of their clusters."""

# Each method's name, and the class that makes its record from that name. They are not imported
# here, so that the command can offer the names without a slow start.
METHODS = {
    **dict.fromkeys(("pam", "auto", "classic", "fast", "sampled"), "pam.method:Pam"),
    **dict.fromkeys(("single", "complete", "average", "weighted", "ward"), "trees.linkage:Linkage"),
}
