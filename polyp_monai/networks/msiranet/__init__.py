"""MSIRANet: Yan, Zhou and Wan, Mathematics 13(23):3794."""
