; What was simplified in the meaning of ReduceSum.
; `unsat` shows: (B <= 0) = false and 1*1 = 1 and wrap(1) = 1
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(assert (not (and (= (<= n1 0) false) (and (= (* 1 1) 1) (= (ite (and (<= (- 9223372036854775808) 1) (<= 1 9223372036854775807)) 1 (+ (- 9223372036854775808) (mod (- 1 (- 9223372036854775808)) 18446744073709551616))) 1)))))
(check-sat)
