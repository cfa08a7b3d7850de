"""The contract format of LakeLogic."""
