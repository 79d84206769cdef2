"""The output folder: whose results it holds, what a person has edited, and how a run resumes."""
