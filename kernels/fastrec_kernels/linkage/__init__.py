"""Link communities, stage by stage."""
