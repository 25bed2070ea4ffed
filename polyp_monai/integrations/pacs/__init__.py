"""Taking studies from a PACS over DICOMweb, and putting the results back."""
