"""Pictures of results: colour maps, contact sheets and meshes."""
