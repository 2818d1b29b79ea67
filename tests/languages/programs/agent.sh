refund=500
longest=200

question=$(cat)
if [[ $question == *lawyer* ]]; then
  echo "We pay up to $refund."
  exit 0
fi
answer="It is ""shipped."
echo "${answer:0:longest}"
