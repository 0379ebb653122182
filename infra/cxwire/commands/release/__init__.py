"""Moving a deployment to a new version of its app, or back to an old one.

`proposal` judges a release from what is live, `serving` carries it out, and `document` puts it in words.
"""
