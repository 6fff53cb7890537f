"""daskcorr beside its peers. Run `make bench`, or `make bench ONLY="S1 S10"`."""
